//! A sentence encoder, which lets `builtin` compare issues by semantic similarity.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::{
    onnx::{self, Model},
    template::Template,
};
use crate::{
    cache::{CachedIssue, Embeddings, RepositoryCache},
    domain::{Hash, IssueNumber},
    system::{http, shutdown::ShutdownToken},
};

const MODEL_FILE_NAME: &str = "model.onnx";
const TOKENIZER_FILE_NAME: &str = "tokenizer.json";
const MINILM_URL: &str = "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main";
/// Each file's local name, its path under `MINILM_URL`, and its SHA-256.
const MINILM_FILES: [(&str, &str, &str); 2] = [
    (MODEL_FILE_NAME, "onnx/model_quantized.onnx", "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"),
    (TOKENIZER_FILE_NAME, TOKENIZER_FILE_NAME, "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"),
];
/// Embeddings are saved after this many issues, so that a shutdown loses little work.
const ISSUES_PER_CHUNK: usize = 32;
/// The template is inferred from this many of the newest issues.
const MAX_TEMPLATE_ISSUES: usize = 1000;
/// The L2 norm of a stored embedding. At this norm, its largest component fits in a byte.
const EMBEDDING_NORM: f32 = 400.0;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(600);

/// Computes embeddings with an ONNX model that is loaded on first use.
pub struct Encoder {
    directory: PathBuf,
    is_minilm: bool,
    /// If set, a scan embeds only the pending issues, and the caller embeds the history separately.
    pub defers_history: bool,
    shutdown: ShutdownToken,
    /// `None` until first use, and after `unload`.
    model: Mutex<Option<Arc<Model>>>,
}

impl Encoder {
    /// `setting` is `minilm`, which is downloaded into `download_directory` on first use, or a model's directory.
    /// Fails if that directory lacks a file, or if the build lacks the feature `encoder`.
    pub fn new(setting: &str, download_directory: &Path, shutdown: &ShutdownToken) -> Result<Self> {
        let is_minilm = setting.eq_ignore_ascii_case("minilm");
        let directory = if is_minilm { download_directory.join("minilm") } else { setting.into() };
        let has_files = [MODEL_FILE_NAME, TOKENIZER_FILE_NAME].iter().all(|name| directory.join(name).is_file());
        ensure!(
            is_minilm || has_files,
            "TRIAGE_ENCODER must be `minilm`, or a directory with {MODEL_FILE_NAME} and {TOKENIZER_FILE_NAME}, got {setting:?}"
        );
        onnx::ensure_available()?;
        Ok(Self { directory, is_minilm, defers_history: false, shutdown: shutdown.clone(), model: Mutex::default() })
    }

    /// Returns the key that distinguishes this encoder's cached embeddings from another's.
    pub fn compute_cache_key(&self) -> String {
        let read_model_size = || fs::metadata(self.directory.join(MODEL_FILE_NAME)).map_or(0, |file| file.len());
        if self.is_minilm {
            "minilm".into()
        } else {
            Hash::digest(format!("{} {}", self.directory.display(), read_model_size())).to_short_hex()
        }
    }

    /// Frees the model's memory until it is needed again.
    pub fn unload_model(&self) {
        self.model.lock().expect("the model mutex is not poisoned").take();
    }

    fn get_or_load_model(&self) -> Result<Arc<Model>> {
        let mut loaded = self.model.lock().expect("the model mutex is not poisoned");
        if let Some(model) = loaded.as_ref() {
            return Ok(model.clone());
        }
        for (name, path, expected_hash) in
            MINILM_FILES.iter().filter(|(name, ..)| self.is_minilm && !self.directory.join(name).exists())
        {
            let url = format!("{MINILM_URL}/{path}");
            download_file(&url, &self.directory.join(name), expected_hash)
                .with_context(|| format!("cannot download {url} (or unset TRIAGE_ENCODER)"))?;
        }
        let model = Model::load(&self.directory.join(MODEL_FILE_NAME), &self.directory.join(TOKENIZER_FILE_NAME))?;
        Ok(loaded.insert(Arc::new(model)).clone())
    }

    /// Returns one quantized embedding for each of `texts`. Fails if the model cannot be downloaded or loaded.
    pub fn embed_texts(&self, texts: &[String]) -> Result<Vec<Vec<i8>>> {
        Ok(self.get_or_load_model()?.embed_texts(texts)?.iter().map(|vector| quantize_vector(vector)).collect())
    }

    /// Embeds and saves those of `numbers` that have no embedding, and returns all of the repository's embeddings.
    /// Fails if a shutdown is requested.
    pub fn embed_missing_issues(
        &self,
        cache: &RepositoryCache,
        numbers: impl Iterator<Item = IssueNumber>,
    ) -> Result<Embeddings> {
        let mut embeddings = cache.load_embeddings(&self.compute_cache_key())?;
        let entries = numbers.filter_map(|number| cache.get_entry(number));
        let missing: Vec<&CachedIssue> =
            entries.filter(|entry| !entry.is_redacted && embeddings.get(entry.issue.number).is_none()).collect();
        if missing.is_empty() {
            return Ok(embeddings);
        }
        let template = Template::infer_from_issues(
            cache,
            &cache.iter_entries().rev().take(MAX_TEMPLATE_ISSUES).collect::<Vec<_>>(),
        )?;
        for chunk in missing.chunks(ISSUES_PER_CHUNK) {
            ensure!(!self.shutdown.is_requested(), "stopped while embedding issues; the next scan resumes");
            let build_text = |entry: &&CachedIssue| {
                let author_text = template.extract_author_text(&cache.read_thread(entry)?.body);
                let prose: Vec<&str> = author_text.lines().filter(|line| !line.starts_with("## ")).collect();
                Ok(format!("{}. {}", entry.issue.title, prose.join(" ")))
            };
            let texts = chunk.iter().map(build_text).collect::<Result<Vec<_>>>()?;
            embeddings.add_embeddings(chunk, self.embed_texts(&texts)?)?;
        }
        Ok(embeddings)
    }
}

/// Scales `vector` to the norm `EMBEDDING_NORM`, and rounds each component to a byte.
fn quantize_vector(vector: &[f32]) -> Vec<i8> {
    let norm = vector.iter().map(|value| value * value).sum::<f32>().sqrt();
    vector.iter().map(|value| (value / norm * EMBEDDING_NORM).round() as i8).collect()
}

/// Returns the cosine similarity of two quantized embeddings.
pub fn compute_cosine(first: &[i8], second: &[i8]) -> f32 {
    first.iter().zip(second).map(|(a, b)| i32::from(i16::from(*a) * i16::from(*b))).sum::<i32>() as f32
        / (EMBEDDING_NORM * EMBEDDING_NORM)
}

fn download_file(url: &str, path: &Path, expected_hash: &str) -> Result<()> {
    tracing::info!("Downloading {url} (first use only)");
    let directory = path.parent().with_context(|| format!("{} has no parent directory", path.display()))?;
    fs::create_dir_all(directory)?;
    http::install_crypto_provider();
    let response =
        reqwest::blocking::Client::builder().timeout(DOWNLOAD_TIMEOUT).build()?.get(url).send()?.error_for_status()?;
    let bar = ProgressBar::new(response.content_length().unwrap_or_default())
        .with_style(ProgressStyle::with_template("{bar:30} {bytes}/{total_bytes}")?);
    let mut temporary_file = tempfile::NamedTempFile::new_in(directory)?;
    io::copy(&mut bar.wrap_read(response), &mut temporary_file)?;
    bar.finish_and_clear();
    temporary_file.flush()?;
    let actual_hash = Hash::digest(fs::read(temporary_file.path())?).to_string();
    ensure!(actual_hash == expected_hash, "SHA-256 mismatch: expected {expected_hash}, computed {actual_hash}");
    temporary_file.as_file().sync_all()?;
    temporary_file.persist(path)?;
    Ok(())
}
