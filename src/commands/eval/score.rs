//! Computes accuracy, macro F1, the confusion matrix and calibration from predictions.

use std::{collections::BTreeMap, io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{report::find_confidence_bucket, system::files};

/// How much of a file is inspected to detect whether it contains predictions.
const FORMAT_DETECTION_BYTES: u64 = 4096;

/// The predicted and actual category of one issue.
#[derive(Deserialize)]
pub struct Prediction {
    pub predicted: String,
    pub actual: String,
    pub confidence: Option<f64>,
}

/// The classification metrics of a set of predictions.
#[derive(Default, Serialize)]
pub struct Score {
    pub issues: usize,
    pub accuracy: f64,
    /// The 95% Wilson score interval of `accuracy`.
    pub interval: (f64, f64),
    pub macro_f1: f64,
    /// The accuracy of always predicting the most common category.
    pub baseline: f64,
    /// Issue counts, keyed by actual category and then by predicted category.
    pub confusion: BTreeMap<String, BTreeMap<String, usize>>,
    pub calibration: Vec<Calibration>,
}

/// The mean confidence and the accuracy of the predictions in one confidence bucket.
#[derive(Serialize)]
pub struct Calibration {
    pub issues: usize,
    pub confidence: f64,
    pub accuracy: f64,
}

impl Prediction {
    /// Returns whether `predicted` equals `actual`.
    pub fn is_correct(&self) -> bool {
        self.predicted == self.actual
    }
}

impl Score {
    /// Scores `predictions`. Every metric is zero if there are none.
    pub fn new(predictions: &[Prediction]) -> Self {
        if predictions.is_empty() {
            return Self::default();
        }
        let mut confusion = BTreeMap::<String, BTreeMap<String, usize>>::new();
        let mut buckets = BTreeMap::<usize, Vec<&Prediction>>::new();
        for prediction in predictions {
            *confusion
                .entry(prediction.actual.clone())
                .or_default()
                .entry(prediction.predicted.clone())
                .or_default() += 1;
            if let Some(confidence) = prediction.confidence {
                buckets.entry(find_confidence_bucket(confidence as f32)).or_default().push(prediction);
            }
        }
        let sum_row = |row: &BTreeMap<String, usize>| row.values().sum::<usize>();
        let compute_f1 = |(name, row): (&String, &BTreeMap<String, usize>)| {
            let predicted: usize = confusion.values().filter_map(|row| row.get(name)).sum();
            2.0 * row.get(name).copied().unwrap_or_default() as f64 / (sum_row(row) + predicted) as f64
        };
        let count = predictions.len() as f64;
        let accuracy = predictions.iter().filter(|prediction| prediction.is_correct()).count() as f64 / count;
        Self {
            issues: predictions.len(),
            accuracy,
            interval: compute_wilson_interval(accuracy, count),
            macro_f1: confusion.iter().map(compute_f1).sum::<f64>() / confusion.len() as f64,
            baseline: confusion.values().map(sum_row).max().unwrap_or_default() as f64 / count,
            calibration: buckets.values().map(|bucket| Calibration::from_bucket(bucket)).collect(),
            confusion,
        }
    }
}

impl Calibration {
    fn from_bucket(bucket: &[&Prediction]) -> Self {
        let count = bucket.len() as f64;
        Self {
            issues: bucket.len(),
            confidence: bucket.iter().filter_map(|prediction| prediction.confidence).sum::<f64>() / count,
            accuracy: bucket.iter().filter(|prediction| prediction.is_correct()).count() as f64 / count,
        }
    }
}

fn compute_wilson_interval(proportion: f64, count: f64) -> (f64, f64) {
    const Z: f64 = 1.96;
    let centre = proportion + Z * Z / (2.0 * count);
    let margin = Z * (proportion * (1.0 - proportion) / count + Z * Z / (4.0 * count * count)).sqrt();
    let scale_bound = |value: f64| (value / (1.0 + Z * Z / count)).clamp(0.0, 1.0);
    (scale_bound(centre - margin), scale_bound(centre + margin))
}

/// Reads `{id, predicted, actual}` records from a JSON array or JSON Lines file. Returns `None` if the file has
/// another format. Fails if a record is invalid or there are none.
pub fn read_predictions(path: &Path) -> Result<Option<Vec<Prediction>>> {
    let file = crate::system::json::LenientReader::new(files::open_text_file(path, files::MAX_LARGE_FILE_BYTES)?);
    let mut prefix = Vec::new();
    files::open_text_file(path, files::MAX_LARGE_FILE_BYTES)?.take(FORMAT_DETECTION_BYTES).read_to_end(&mut prefix)?;
    let prefix = String::from_utf8_lossy(&prefix);
    if !prefix.contains("\"predicted\"") || prefix.contains("\"number\"") {
        return Ok(None);
    }
    let records = if prefix.trim_start().starts_with('[') {
        serde_json::from_reader(file)
    } else {
        serde_json::Deserializer::from_reader(file).into_iter().collect()
    };
    let records: Vec<Prediction> =
        records.with_context(|| format!("{} is not a list of {{id, predicted, actual}}", path.display()))?;
    ensure!(!records.is_empty(), "{} contains no records", path.display());
    let normalize_category = |name: String| name.trim().to_lowercase();
    Ok(Some(
        records
            .into_iter()
            .map(|record| Prediction {
                predicted: normalize_category(record.predicted),
                actual: normalize_category(record.actual),
                ..record
            })
            .collect(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metrics_match_worked_example() {
        let pairs = [("a", "a"); 6].into_iter().chain([("b", "a"); 2]).chain([("b", "b"); 2]);
        let predictions: Vec<_> = pairs
            .map(|(actual, predicted)| Prediction {
                actual: actual.into(),
                predicted: predicted.into(),
                confidence: Some(0.9),
            })
            .collect();
        let score = Score::new(&predictions);
        let metrics = [
            score.accuracy,
            score.interval.0,
            score.interval.1,
            score.macro_f1,
            score.baseline,
            score.calibration[0].accuracy,
        ];
        assert_eq!(metrics.map(|metric| (metric * 1000.0).round()), [800.0, 490.0, 943.0, 762.0, 600.0, 800.0]);
    }
}
