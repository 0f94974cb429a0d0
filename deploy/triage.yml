# Triage with no server: copy this to .github/workflows/ of the repository to triage.
# It keeps the chain on the branch `ledger`. Texts stay out of git, where nothing can be taken back.
# With the variable TRIAGE_LEDGER_PAGES set to true, a public ledger replaces the repository's Pages site.
name: Triage

on:
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:

concurrency: triage
permissions: {}

jobs:
  scan:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: write
      issues: read
      pull-requests: read
    outputs:
      public: ${{ steps.export.outputs.public }}
    steps:
      - uses: actions/checkout@v7

      - name: Install
        env:
          GH_TOKEN: ${{ github.token }}
          RELEASES: ${{ vars.TRIAGE_LEDGER_RELEASES }}
        run: |
          gh release download --repo "${RELEASES:?set the variable TRIAGE_LEDGER_RELEASES}" \
            --pattern triage-ledger-x86_64-linux.tar.gz --output - | tar -xz -C "$RUNNER_TEMP"
          echo "$RUNNER_TEMP" >> "$GITHUB_PATH"

      # A workflow from a pull request can read the Actions cache, so the cache is encrypted.
      - uses: actions/cache@v5
        with:
          path: ${{ runner.temp }}/kept
          key: triage-ledger-encrypted-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: triage-ledger-encrypted-

      - name: Fetch the ledger
        id: fetch
        env:
          ARCHIVE_KEY: ${{ secrets.TRIAGE_LEDGER_ARCHIVE_KEY }}
        run: |
          echo "LEDGER_DIR=$RUNNER_TEMP/ledger" >> "$GITHUB_ENV"
          # If GitHub cannot be asked, this fails: that must not be taken for a first run.
          branch=$(git ls-remote origin refs/heads/ledger)
          if [ -n "$branch" ]; then
            git fetch --depth 1 origin ledger
            git worktree add -B ledger "$RUNNER_TEMP/ledger" FETCH_HEAD
          else
            git worktree add --orphan -b ledger "$RUNNER_TEMP/ledger"
          fi
          if [ -n "$ARCHIVE_KEY" ] && [ -f "$RUNNER_TEMP/kept/texts.enc" ]; then
            openssl enc -d -aes-256-cbc -pbkdf2 -pass env:ARCHIVE_KEY -in "$RUNNER_TEMP/kept/texts.enc" |
              tar -xz -C "$RUNNER_TEMP/ledger" || echo "The archive has another key, so it is not restored."
          fi

      - name: Scan
        timeout-minutes: 30
        env:
          GITHUB_TOKEN: ${{ github.token }}
          MODEL_BASE_URL: ${{ vars.MODEL_BASE_URL }}
          MODEL_NAME: ${{ vars.MODEL_NAME }}
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}
          TRIAGE_ENCODER: ${{ vars.TRIAGE_ENCODER }}
        run: triage-ledger run "$GITHUB_REPOSITORY"

      # Also after a failed scan, whose receipts count against the budget.
      - name: Keep the ledger
        if: ${{ always() && steps.fetch.outcome == 'success' }}
        run: |
          triage-ledger verify
          cd "$LEDGER_DIR"
          git rm -r --cached --quiet --ignore-unmatch texts
          git add --all
          if ! git diff --cached --quiet; then
            git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
              commit --quiet --message "Checkpoint $(triage-ledger checkpoint)"
            git push origin ledger
          fi

      # Without the key, nothing is kept, and each run fetches the issues again.
      - name: Keep the cache and the texts, encrypted
        env:
          ARCHIVE_KEY: ${{ secrets.TRIAGE_LEDGER_ARCHIVE_KEY }}
        run: |
          rm -rf "$RUNNER_TEMP/kept"
          mkdir -p "$RUNNER_TEMP/kept" "$LEDGER_DIR/texts"
          if [ -n "$ARCHIVE_KEY" ]; then
            tar -cz -C "$LEDGER_DIR" texts cache |
              openssl enc -aes-256-cbc -pbkdf2 -pass env:ARCHIVE_KEY -out "$RUNNER_TEMP/kept/texts.enc"
          fi

      - uses: actions/upload-artifact@v7
        with:
          name: texts
          path: ${{ runner.temp }}/kept
          if-no-files-found: ignore
          retention-days: 1

      - name: Export, unless it is private
        id: export
        if: ${{ vars.TRIAGE_LEDGER_PAGES == 'true' }}
        run: |
          if triage-ledger export "$RUNNER_TEMP/site"; then
            echo public=true >> "$GITHUB_OUTPUT"
          fi

      - if: ${{ steps.export.outputs.public }}
        uses: actions/upload-pages-artifact@v5
        with:
          path: ${{ runner.temp }}/site

  publish:
    needs: scan
    if: ${{ needs.scan.outputs.public && !github.event.repository.private }}
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment: github-pages
    steps:
      - uses: actions/deploy-pages@v5
