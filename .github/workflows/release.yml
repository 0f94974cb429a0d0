name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
      # A static binary runs on any Linux, however old or new.
      - run: echo "CARGO_BUILD_TARGET=$(uname -m)-unknown-linux-musl" >> "$GITHUB_ENV"
      - run: sudo apt-get update && sudo apt-get install -y musl-tools
      - run: rustup toolchain install 1.100 --profile minimal --target "$CARGO_BUILD_TARGET"
      - run: cargo +1.100 test --locked --features encoder
        env: { TARGET_CC: musl-gcc }
      - run: cargo +1.100 build --locked --profile dist --features encoder
        env: { TARGET_CC: musl-gcc }
      - run: tar -czf "triage-ledger-$(uname -m)-linux.tar.gz" LICENSE -C "target/$CARGO_BUILD_TARGET/dist" triage-ledger
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: triage-ledger-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum triage-ledger-*.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes triage-ledger-*.tar.gz SHA256SUMS
