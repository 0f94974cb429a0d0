//! Runs a BERT-style ONNX model. Without the Cargo feature `encoder`, `onnx_disabled.rs` replaces this file.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Error, Result};
use rayon::prelude::*;
use rten::{RunOptions, ThreadPool};
use rten_tensor::{NdTensor, prelude::*};
use tokenizers::{EncodeOptions, Tokenizer, TruncationParams};

use crate::{cache::EMBEDDING_LENGTH, domain::text};

/// Includes `[CLS]` and `[SEP]`.
const MAX_TOKENS: usize = 128;
/// A text is truncated to this length before it is tokenized. More would not fit in `MAX_TOKENS`.
const MAX_BYTES: usize = 1200;

/// A text is not embedded if more than one in this many of its tokens is unknown.
const MAX_UNKNOWN_SHARE_DIVISOR: usize = 4;

/// Succeeds, since this build has the feature `encoder`.
pub fn ensure_available() -> Result<()> {
    Ok(())
}

/// An ONNX graph and its tokenizer.
pub struct Model {
    graph: rten::Model,
    tokenizer: Tokenizer,
}

impl Model {
    /// Fails if either file cannot be read or parsed.
    pub fn load(model_path: &Path, tokenizer_path: &Path) -> Result<Self> {
        let graph =
            rten::Model::load_file(model_path).with_context(|| format!("cannot load {}", model_path.display()))?;
        let tokenizer = tokenizers::from_file(tokenizer_path)
            .map_err(Error::from_boxed)
            .with_context(|| format!("cannot load {}", tokenizer_path.display()))?;
        Ok(Self { graph, tokenizer })
    }

    /// Returns one unnormalized vector of `EMBEDDING_LENGTH` components for each of `texts`.
    pub fn embed_texts(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let token_ids: Vec<Vec<i32>> = texts.iter().map(|text| self.tokenize_text(text)).collect::<Result<_>>()?;
        // One thread per text uses the cores better than several threads per text.
        let chunk_size = token_ids.len().div_ceil(rayon::current_num_threads()).max(1);
        let embed_chunk = |chunk: &[Vec<i32>]| {
            let pool = Arc::new(ThreadPool::with_num_threads(1));
            chunk.iter().map(|ids| self.embed_tokens(ids, &pool)).collect::<Result<Vec<_>>>()
        };
        Ok(token_ids.par_chunks(chunk_size).map(embed_chunk).collect::<Result<Vec<_>>>()?.concat())
    }

    fn tokenize_text(&self, text: &str) -> Result<Vec<i32>> {
        let options = EncodeOptions::default()
            .without_padding()
            .with_truncation(TruncationParams::new(MAX_TOKENS))
            // A literal `[SEP]` in an issue is ordinary text.
            .with_encode_special_tokens(true);
        let encodings =
            self.tokenizer.encode(text::truncate_end(text, MAX_BYTES), &options).wait().map_err(Error::from_boxed)?;
        Ok(encodings.iter().flat_map(|encoding| encoding.ids()).map(|id| id.cast_signed()).collect())
    }

    /// Returns the sum of the tokens' vectors.
    fn embed_tokens(&self, ids: &[i32], pool: &Arc<ThreadPool>) -> Result<Vec<f32>> {
        // Texts that consist of unknown tokens would all get the same vector, so they get zeros instead.
        let unknown_id = self.tokenizer.token_to_id("[UNK]").map(u32::cast_signed);
        let unknown_count = ids.iter().filter(|id| Some(**id) == unknown_id).count();
        if unknown_count * MAX_UNKNOWN_SHARE_DIVISOR > ids.len() {
            return Ok(vec![0.0; EMBEDDING_LENGTH]);
        }
        let to_row = |values: Vec<i32>| NdTensor::from_data([1, ids.len()], values);
        let named_inputs = [
            ("input_ids", ids.to_vec()),
            ("attention_mask", vec![1; ids.len()]),
            ("token_type_ids", vec![0; ids.len()]),
        ];
        let inputs = named_inputs
            .into_iter()
            .filter_map(|(name, values)| Some((self.graph.find_node(name)?, to_row(values).into())))
            .collect();
        let output = *self.graph.output_ids().first().context("the encoder's ONNX graph has no output")?;
        let options = RunOptions::default().with_thread_pool(Some(pool.clone()));
        let [vectors] = self.graph.run_n(inputs, [output], Some(options))?;
        let vectors: NdTensor<f32, 3> =
            vectors.try_into().context("the encoder must output a vector for each token")?;
        // A vector longer than `EMBEDDING_LENGTH` wraps around, which approximately preserves its cosines.
        let mut sum = vec![0.0; EMBEDDING_LENGTH];
        for vector in vectors.to_vec().chunks(vectors.size(2)) {
            for (index, value) in vector.iter().enumerate() {
                sum[index % EMBEDDING_LENGTH] += value;
            }
        }
        Ok(sum)
    }
}
