//! The ledger's objects in an S3-compatible bucket.
//!
//! - `segments/FIRST.jsonl`: one batch of lines. It is create-only, so of two writers one fails.
//! - `packs/FIRST-LAST.pack`: a copy of 512 lines, so that a restore does not fetch each small segment.
//! - `texts/FIRST-LAST-ID.texts`: those lines' stored texts, one JSON string a line. Packing joins
//!   these bundles, and only a redaction drops a text from them.
//! - `claims/NAME`: a write to the forge that one instance has claimed.

use std::{
    collections::BTreeSet,
    fmt::Display,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{
    Attribute, Attributes, ClientOptions, Error, ObjectStore, ObjectStoreExt, PutMode, PutOptions, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    path::Path,
};
use tokio::runtime::{Builder, Runtime};

use crate::{
    domain::{Hash, Seq, text},
    system::http,
};

const SUPPORTED_BUCKETS: &str = "use Amazon S3, Cloudflare R2, MinIO or SeaweedFS; Backblaze B2 cannot do it";
const WRITER_ATTRIBUTE: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("writer"));
/// The maximum number of lines that share one sync and one segment.
pub const MAX_BATCH_LINES: usize = 512;
const MAX_CREATE_ATTEMPTS: usize = 3;
const PARALLEL_FETCHES: usize = 16;
/// Limits the lines that are fetched at once, since the texts of 512 lines take a few megabytes.
const MAX_GROUP_WEIGHT: u32 = 2048;
/// Each object counts as this many lines, in addition to its own.
const OBJECT_WEIGHT: u32 = 16;

/// An object, with the first and last line that its name states.
#[derive(Clone)]
pub(in crate::ledger) struct ReplicaObject {
    pub path: Path,
    pub first: Seq,
    pub last: Seq,
}

/// A failure of the bucket. The local directory is unaffected.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ReplicaError(String);

/// The result of a create-only write that another instance may also attempt.
#[derive(PartialEq)]
pub(in crate::ledger) enum WriteOutcome {
    Created,
    /// Another instance wrote identical bytes, which happens if both decide one issue in the same second.
    Identical,
    Conflict,
}

/// The result of claiming a write to the forge.
#[derive(Clone, Copy, PartialEq)]
pub enum ClaimResult {
    Acquired,
    /// Another instance claimed it first.
    Taken,
}

/// The result of a create-only request.
#[derive(PartialEq)]
enum CreateResult {
    Created,
    AlreadyExists,
}

/// A client for one prefix of a bucket.
pub struct Replica {
    /// A random id in each object's metadata, with which this process recognises its own objects.
    writer: String,
    store: Arc<dyn ObjectStore>,
    prefix: Path,
    runtime: Runtime,
    /// The first and last line of the newest segment that this process has seen.
    pub(in crate::ledger) newest_segment: Mutex<(Seq, Seq)>,
    is_create_only_verified: Mutex<bool>,
}

impl Replica {
    /// `url` is `s3://bucket/prefix`, and `variables` are the `AWS_*` settings. Makes no request.
    pub fn from_s3_url(url: &str, variables: &[(String, String)]) -> Result<Self> {
        let location = url.strip_prefix("s3://").filter(|location| !location.is_empty());
        let location = location.context("LEDGER_REPLICA must have the form s3://bucket/prefix")?;
        let (bucket, prefix) = location.split_once('/').unwrap_or((location, ""));
        let retry = RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(20), ..RetryConfig::default() };
        http::install_crypto_provider();
        let client = ClientOptions::new().with_allow_http(true);
        let mut builder = AmazonS3Builder::new().with_client_options(client).with_retry(retry);
        for (name, value) in variables {
            if let Ok(key) = name.to_lowercase().parse() {
                builder = builder.with_config(key, value);
            }
        }
        // Without keys, the library would query the cloud metadata service, which hangs on other hosts.
        let has_keys = builder.get_config_value(&AmazonS3ConfigKey::AccessKeyId).is_some();
        ensure!(has_keys, "LEDGER_REPLICA needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
        let store =
            builder.with_bucket_name(bucket).build().context("the settings for LEDGER_REPLICA are incomplete")?;
        Self::new(Arc::new(store), prefix)
    }

    /// Uses the objects of `store` under `prefix`.
    pub fn new(store: Arc<dyn ObjectStore>, prefix: &str) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Self {
            writer: getrandom::u64().ok().context("cannot get random bytes from the operating system")?.to_string(),
            store,
            prefix: prefix.into(),
            runtime,
            newest_segment: Mutex::default(),
            is_create_only_verified: Mutex::default(),
        })
    }

    fn build_path(&self, directory: &str, name: impl Display) -> Path {
        format!("{}/{directory}/{name}", self.prefix).into()
    }

    fn block_on<T>(&self, request: impl Future<Output = Result<T, Error>>) -> Result<T> {
        self.runtime.block_on(request).map_err(|error| {
            let cause = anyhow::Error::new(error).root_cause().to_string();
            ReplicaError(describe_bucket_error(&cause)).into()
        })
    }

    /// Lists the objects in `directory` from line `from` onwards, in order.
    pub(in crate::ledger) fn list_objects(&self, directory: &str, from: Seq) -> Result<Vec<ReplicaObject>> {
        let prefix = self.build_path(directory, "");
        let offset = self.build_path(directory, format_args!("{from:012}"));
        let listing = self.store.list_with_offset(Some(&prefix), &offset).map_ok(|meta| meta.location);
        let parse_object_name = |path: Path| {
            let mut numbers = path.filename()?.split(['-', '.']).map(|part| part.parse().ok());
            let first = numbers.next()??;
            let last = numbers.next().flatten().unwrap_or(first);
            drop(numbers);
            Some(ReplicaObject { path, first, last })
        };
        let mut objects: Vec<ReplicaObject> =
            self.block_on(listing.try_collect::<Vec<_>>())?.into_iter().filter_map(parse_object_name).collect();
        objects.sort_by_key(|object| object.first);
        Ok(objects)
    }

    /// Calls `visit` with the objects' contents, in order and in groups of limited size.
    pub(in crate::ledger) fn fetch_objects(
        &self,
        objects: &[ReplicaObject],
        mut visit: impl FnMut(Vec<(&ReplicaObject, Vec<u8>)>) -> Result<()>,
    ) -> Result<()> {
        let mut weight = 0;
        let groups = objects.chunk_by(|object, _| {
            weight += OBJECT_WEIGHT + object.last.0 - object.first.0;
            let is_full = weight >= MAX_GROUP_WEIGHT;
            if is_full {
                weight = 0;
            }
            !is_full
        });
        for group in groups.collect::<Vec<_>>() {
            let contents = stream::iter(group).map(|object| self.get_object(&object.path)).buffered(PARALLEL_FETCHES);
            visit(group.iter().zip(self.block_on(contents.try_collect::<Vec<_>>())?).collect())?;
        }
        Ok(())
    }

    async fn get_object(&self, path: &Path) -> Result<Vec<u8>, Error> {
        Ok(self.store.get(path).await?.bytes().await?.into())
    }

    async fn get_if_present(&self, path: &Path) -> Result<Option<Vec<u8>>, Error> {
        match self.get_object(path).await {
            Err(Error::NotFound { .. }) => Ok(None),
            got => got.map(Some),
        }
    }

    /// S3 also rejects a write that overlaps another operation, without storing anything. So `AlreadyExists` is returned
    /// only once the object has been seen.
    fn create_object(&self, path: &Path, bytes: &[u8]) -> Result<CreateResult> {
        for _ in 0..MAX_CREATE_ATTEMPTS {
            let attributes = Attributes::from_iter([(WRITER_ATTRIBUTE, self.writer.clone())]);
            let options = PutOptions { mode: PutMode::Create, attributes, ..PutOptions::default() };
            let result = self.block_on(async {
                match self.store.put_opts(path, bytes.to_vec().into(), options).await {
                    Ok(_) => Ok(Some(CreateResult::Created)),
                    Err(Error::Precondition { .. }) => Ok(Some(CreateResult::AlreadyExists)),
                    Err(Error::AlreadyExists { .. }) => {
                        Ok(self.get_if_present(path).await?.and(Some(CreateResult::AlreadyExists)))
                    }
                    Err(error) => Err(error),
                }
            })?;
            if let Some(result) = result {
                return Ok(result);
            }
        }
        bail!(ReplicaError(format!("the replica keeps reporting a conflict for {path}: try again")))
    }

    /// If only the response to a write was lost, the retry finds this process's own object, and counts as
    /// [`WriteOutcome::Created`].
    fn create_object_if_absent(&self, path: &Path, bytes: &[u8]) -> Result<WriteOutcome> {
        if self.create_object(path, bytes)? == CreateResult::Created {
            return Ok(WriteOutcome::Created);
        }
        let existing = self.block_on(self.store.get(path))?;
        let is_from_other_writer =
            existing.attributes.get(&WRITER_ATTRIBUTE).is_some_and(|writer| **writer != *self.writer);
        if self.block_on(existing.bytes())? != bytes {
            return Ok(WriteOutcome::Conflict);
        }
        Ok(if is_from_other_writer { WriteOutcome::Identical } else { WriteOutcome::Created })
    }

    /// `content` must be unique to this process, so that a retry can identify its own claim.
    pub(in crate::ledger) fn create_claim(&self, name: &str, content: &[u8]) -> Result<ClaimResult> {
        Ok(match self.create_object_if_absent(&self.build_path("claims", name), content)? {
            WriteOutcome::Created => ClaimResult::Acquired,
            WriteOutcome::Identical | WriteOutcome::Conflict => ClaimResult::Taken,
        })
    }

    /// Returns the claim called `name`; `None` if it does not exist.
    pub(in crate::ledger) fn read_claim(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.block_on(self.get_if_present(&self.build_path("claims", name)))
    }

    /// Commits `lines`, which start at `first`, with their texts. Another instance may have committed that line
    /// first.
    pub(in crate::ledger) fn push_segment(&self, first: Seq, lines: &[u8], texts: &[&str]) -> Result<WriteOutcome> {
        self.check_create_only()?;
        let bundle = self.put_texts(first, lines, texts)?;
        let outcome =
            self.create_object_if_absent(&self.build_path("segments", format_args!("{first:012}.jsonl")), lines)?;
        if outcome == WriteOutcome::Created {
            *self.newest_segment.lock().expect("no writer panics") = (first, compute_last_seq(first, lines));
        } else if outcome == WriteOutcome::Conflict
            && let Some(bundle) = bundle
        {
            // An unreferenced bundle is harmless, and a redaction also cleans it.
            let _ = self.delete_object(&bundle);
        }
        Ok(outcome)
    }

    /// Stores a pack of `lines`, and merges the text bundles that it covers. The texts are read from the bucket,
    /// since the local directory may lack some.
    pub(in crate::ledger) fn create_pack(&self, first: Seq, lines: &[u8]) -> Result<()> {
        let last = compute_last_seq(first, lines);
        let mut covered = self.list_objects("texts", first)?;
        covered.retain(|bundle| first <= bundle.first && bundle.last <= last);
        if covered.len() > 1 {
            // A set gives the same result if an earlier merge is among the bundles.
            let mut texts = BTreeSet::new();
            self.fetch_objects(&covered, |bundles| {
                for (_, bytes) in bundles {
                    texts.extend(parse_bundle(&bytes)?);
                }
                Ok(())
            })?;
            let joined = serialize_bundle(&texts.iter().map(String::as_str).collect::<Vec<_>>());
            // The name includes a hash of the content, so an existing object with this name is identical.
            let path = self
                .build_path("texts", format!("{first:012}-{last:012}-{}.texts", Hash::digest(&joined).to_short_hex()));
            self.create_object(&path, &joined)?;
            let replaced = covered.iter().filter(|old| old.path != path);
            let deletions = stream::iter(replaced).map(|old| self.store.delete(&old.path));
            // A key without delete permission only leaves the small bundles in place.
            let _ = self.block_on(deletions.buffered(PARALLEL_FETCHES).try_collect::<()>());
        }
        self.create_object(&self.build_path("packs", format_args!("{first:012}-{last:012}.pack")), lines)?;
        Ok(())
    }

    fn put_texts(&self, first: Seq, lines: &[u8], texts: &[&str]) -> Result<Option<Path>> {
        if texts.is_empty() {
            return Ok(None);
        }
        let name =
            format!("{first:012}-{:012}-{}.texts", compute_last_seq(first, lines), Hash::digest(lines).to_short_hex());
        let path = self.build_path("texts", name);
        self.create_object(&path, &serialize_bundle(texts))?;
        Ok(Some(path))
    }

    /// Deletes the texts for which `should_retain` is false. Bundles after line `last` are skipped, since another
    /// instance may be committing them.
    pub(in crate::ledger) fn retain_texts(&self, last: Seq, should_retain: impl Fn(&str) -> bool) -> Result<()> {
        let mut bundles = self.list_objects("texts", Seq::NONE)?;
        bundles.retain(|bundle| bundle.first <= last);
        self.fetch_objects(&bundles, |bundles| {
            for (object, bytes) in bundles {
                let texts = parse_bundle(&bytes)?;
                let retained: Vec<&str> = texts.iter().map(String::as_str).filter(|text| should_retain(text)).collect();
                if retained.len() < texts.len() {
                    self.block_on(self.store.put(&object.path, serialize_bundle(&retained).into()))?;
                }
            }
            Ok(())
        })
    }

    fn delete_object(&self, path: &Path) -> Result<()> {
        self.block_on(self.store.delete(path))
    }

    /// Fails if the bucket ignores create-only writes. Some S3-compatible services do, and two writers could then
    /// fork the ledger.
    pub fn check_create_only(&self) -> Result<()> {
        let mut checked = self.is_create_only_verified.lock().expect("no writer panics");
        let probe = self.build_path("probe", "create-only");
        if !*checked
            && self.create_object(&probe, b"")? == CreateResult::Created
            && self.create_object(&probe, b"")? == CreateResult::Created
        {
            bail!(
                "the replica's bucket ignores create-only writes, so it cannot keep a ledger safe: {SUPPORTED_BUCKETS}"
            );
        }
        *checked = true;
        Ok(())
    }
}

/// Rewords the library's error. The bucket's XML is removed, since its request id differs each time.
fn describe_bucket_error(cause: &str) -> String {
    if cause.contains("NotImplemented") || cause.contains("501 Not Implemented") {
        return format!(
            "the replica's bucket has no create-only write, so it cannot keep a ledger safe: {SUPPORTED_BUCKETS}"
        );
    }
    if cause.contains("AuthorizationHeaderMalformed") {
        return "the replica rejected AWS_REGION: set the bucket's own region, since only R2 and Tigris accept `auto`"
            .into();
    }
    let cause = text::to_single_line(cause.split(": <").next().unwrap_or_default(), 300);
    format!("cannot reach the replica (check LEDGER_REPLICA and the AWS_* settings): {cause}")
}

/// Returns the number of the last of `lines`, which start at `first`.
pub(in crate::ledger) fn compute_last_seq(first: Seq, lines: &[u8]) -> Seq {
    first + memchr::memchr_iter(b'\n', lines).count() as u32 - 1
}

fn serialize_bundle(texts: &[&str]) -> Vec<u8> {
    texts.iter().flat_map(|text| format!("{}\n", serde_json::json!(text)).into_bytes()).collect()
}

/// Parses a bundle, which has one JSON string on each line.
pub(in crate::ledger) fn parse_bundle(bytes: &[u8]) -> Result<Vec<String>> {
    serde_json::Deserializer::from_slice(bytes)
        .into_iter()
        .collect::<Result<_, _>>()
        .context("a bundle of texts in the replica is corrupt")
}
