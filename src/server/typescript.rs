//! Generates `web/types.d.ts` from the types of the routes, and tests that the committed file is current.

use std::{collections::BTreeMap, env, fs};

use regex::Regex;
use ts_rs::{Config, TS, TypeVisitor};

use super::{cards, export, history, issues, receipts, response, reviews, sources, status};
use crate::{
    ledger::{ReceiptKind, ReceiptSubject, Record},
    report::Stats,
};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/web/types.d.ts");

const HEADER: &str = "\
// biome-ignore-all format: generated
// The JSON of the routes and of the static export, generated from the Rust types, which document the fields.
// Do not edit. To regenerate it, run: UPDATE_TYPES=1 cargo test --lib typescript

";

/// Collects the declaration of each visited type, and of every type that it refers to.
struct Declarations {
    config: Config,
    by_name: BTreeMap<String, String>,
}

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        // Primitives and containers have no output path, and need no declaration.
        if T::output_path().is_none() {
            return;
        }
        let declaration = T::decl(&self.config);
        match self.by_name.insert(T::ident(&self.config), declaration.clone()) {
            Some(previous) => assert_eq!(previous, declaration, "two types have the same TypeScript name"),
            None => T::visit_dependencies(self),
        }
    }
}

fn generate_declarations() -> String {
    let mut declarations = Declarations { config: Config::new().with_large_int("number"), by_name: BTreeMap::new() };
    declarations.visit::<cards::QueueResponse>();
    declarations.visit::<export::ExportedQueue>();
    declarations.visit::<export::ReceiptSelections>();
    declarations.visit::<history::HistoryResponse>();
    declarations.visit::<issues::IssueResponse>();
    declarations.visit::<issues::RepliesResponse>();
    declarations.visit::<receipts::ReceiptsResponse>();
    declarations.visit::<response::ErrorResponse>();
    declarations.visit::<reviews::DraftResponse>();
    declarations.visit::<reviews::ReviewFields>();
    declarations.visit::<reviews::ReviewsResponse>();
    declarations.visit::<sources::ScanResponse>();
    declarations.visit::<sources::UnwatchResponse>();
    declarations.visit::<status::StatusResponse>();
    declarations.visit::<Stats>();
    // `web/page.d.ts` composes `Receipt` and `Card` from these.
    declarations.visit::<ReceiptKind>();
    declarations.visit::<ReceiptSubject>();
    declarations.visit::<Record>();
    declarations.visit::<history::ReceiptAnnotations>();
    declarations.visit::<cards::CardFields>();

    // Without the doc comments, each declaration is one line, and rewording a comment does not change the file.
    let doc_comment = Regex::new(r"(?s)\s*/\*\*.*?\*/\s*").unwrap();
    let mut text = String::from(HEADER);
    for declaration in declarations.by_name.values() {
        text += &doc_comment.replace_all(declaration, " ");
        text.push('\n');
    }
    text
}

#[test]
fn committed_declarations_match_the_rust_types() {
    let expected = generate_declarations();
    if env::var_os("UPDATE_TYPES").is_some() {
        fs::write(PATH, &expected).unwrap();
    }
    let committed = fs::read_to_string(PATH).unwrap();
    assert!(committed == expected, "{PATH} is outdated: run `UPDATE_TYPES=1 cargo test --lib typescript`");
}
