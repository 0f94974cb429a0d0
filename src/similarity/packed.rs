//! The 32-bit entries of the similarity index's rows and postings.

use super::vectors::Term;

/// A key (a term's slot or a row's index) in the upper 22 bits, and a quantized weight in `0..=1` in the lower 10.
pub(super) type PackedEntry = u32;
pub(super) const ENTRY_BYTES: u64 = size_of::<PackedEntry>() as u64;
const WEIGHT_BITS: u32 = 10;
const WEIGHT_MASK: u32 = (1 << WEIGHT_BITS) - 1;
const SLOT_COUNT: usize = 1 << (PackedEntry::BITS - WEIGHT_BITS);

pub(super) fn pack_entry(key: u32, weight: f32) -> PackedEntry {
    key << WEIGHT_BITS | (weight.sqrt() * WEIGHT_MASK as f32).round() as u32
}

pub(super) fn unpack_entry(packed: PackedEntry) -> (u32, f32) {
    static WEIGHTS: [f32; 1 << WEIGHT_BITS] = {
        let mut weights = [0.0; 1 << WEIGHT_BITS];
        let mut step = 0;
        while step < weights.len() {
            weights[step] = (step as f32 / WEIGHT_MASK as f32) * (step as f32 / WEIGHT_MASK as f32);
            step += 1;
        }
        weights
    };
    (get_key(packed), WEIGHTS[(packed & WEIGHT_MASK) as usize])
}

pub(super) fn get_key(packed: PackedEntry) -> u32 {
    packed >> WEIGHT_BITS
}

pub(super) fn replace_key(packed: PackedEntry, key: u32) -> PackedEntry {
    key << WEIGHT_BITS | packed & WEIGHT_MASK
}

/// One bit for each slot.
pub(super) struct SlotSet(Vec<u64>);

impl SlotSet {
    pub(super) fn new() -> Self {
        Self(vec![0; SLOT_COUNT / 64])
    }

    pub(super) fn insert(&mut self, slot: u32) {
        self.0[slot as usize / 64] |= 1 << (slot % 64);
    }

    pub(super) fn contains(&self, slot: u32) -> bool {
        self.0[slot as usize / 64] & 1 << (slot % 64) != 0
    }
}

/// Maps `term` to one of `SLOT_COUNT` slots. Collisions are rare.
pub(super) fn get_slot(term: Term) -> u32 {
    term >> WEIGHT_BITS
}
