//! Builds the components that the server and the writing commands share from the settings.

use anyhow::{Result, anyhow};

use crate::{
    cache::CacheStore,
    config::Settings,
    domain::{Hash, MINUTE, RepositoryConfigs, Seq, Time},
    forge::ForgeRegistry,
    ledger::{Index, Ledger, Note, NoteDetail, PendingReceipt, Receipt, ReceiptSubject},
    model::{Budgets, Cooldowns, Model, ModelChain, ModelInput, ModelResponse},
    queue::IssueCatalog,
    similarity::encoder::Encoder,
    system::shutdown::ShutdownToken,
};

/// The number of recent receipts that are searched for each model's latest cooldown.
const MAX_COOLDOWN_RECEIPTS: usize = 1000;

/// The ledger, the cache, the forges and the settings of one process.
pub struct App {
    pub ledger: Ledger,
    pub cache: CacheStore,
    pub forges: ForgeRegistry,
    pub configs: RepositoryConfigs,
    pub encoder: Option<Encoder>,
    pub shutdown: ShutdownToken,
}

impl App {
    /// Resolves the settings. It makes no request, and writes no file.
    pub fn new(settings: &Settings, shutdown: &ShutdownToken) -> Result<Self> {
        Ok(Self {
            ledger: settings.open_ledger()?,
            cache: settings.open_cache(),
            forges: settings.build_forge_registry(shutdown)?,
            configs: settings.resolve_repository_configs()?,
            encoder: settings.build_encoder(shutdown)?,
            shutdown: shutdown.clone(),
        })
    }

    /// Returns the current time on the ledger's clock.
    pub fn now(&self) -> Time {
        self.ledger.clock.now()
    }

    /// Returns a view of `index` and the cache at the current time.
    pub fn build_catalog<'a>(&'a self, index: &'a Index) -> IssueCatalog<'a> {
        IssueCatalog::new(index, &self.cache, &self.configs, self.now())
    }

    /// Builds the fallback chain of `models`, with today's usage and the cooldowns from the ledger.
    pub fn build_model_chain(&self, models: &[Model]) -> Result<ModelChain> {
        let has_provider = models.iter().any(|model| model.provider().is_some());
        let mut journal_file = has_provider.then(|| self.ledger.create_usage_journal()).transpose()?;
        let write_journal = Box::new(move |usage: &[_]| match &mut journal_file {
            Some(file) => file.write_usage(usage),
            None => Ok(()),
        });
        let budgets = Budgets::new(self.ledger.sum_usage_today()?, self.now(), write_journal);
        let cooldowns = load_cooldowns(&*self.ledger.read_index()?, self.now());
        Ok(ModelChain::new(models.into(), cooldowns, budgets, self.shutdown.clone(), self.ledger.clock.clone()))
    }

    /// Calls the providers once, ignoring their cooldowns. The usage is recorded in a note whose message is
    /// `purpose`.
    pub fn request_single_verdict(
        &self,
        models: &[Model],
        input: ModelInput,
        subject: ReceiptSubject,
        purpose: &str,
    ) -> Result<ModelResponse> {
        self.ledger.prepare_for_writes()?;
        let mut chain = self.build_model_chain(models)?;
        chain.cooldowns.expire_cooldowns();
        let result = chain.request_verdict(input, None)?;
        let failure_message = result.describe_failure();
        if !result.spending.usage.is_empty() {
            let exchange = format!("{}\n", serde_json::Value::from(result.exchange));
            let detail =
                NoteDetail::Spending { spending: result.spending, exchange_hash: Some(Hash::digest(&exchange)) };
            let note = Note::new(detail, purpose);
            self.ledger.append(
                vec![PendingReceipt { receipt: Receipt::new(self.now(), subject, note), texts: vec![exchange] }],
                Seq::MAX,
            )?;
            self.reconcile_budgets(&mut chain)?;
        }
        result.response.ok_or_else(|| anyhow!(failure_message))
    }

    /// Reloads the chain's usage from the ledger. Call it after all of that usage has been appended.
    pub fn reconcile_budgets(&self, chain: &mut ModelChain) -> Result<()> {
        chain.budgets.reconcile_usage(|| self.ledger.sum_usage_today(), self.now())
    }
}

/// Returns each model's latest recorded cooldown.
pub fn load_cooldowns(index: &Index, now: Time) -> Cooldowns {
    let recent: Vec<Seq> =
        index.iter_matching(|facets| facets.has_cooldowns).rev().take(MAX_COOLDOWN_RECEIPTS).collect();
    let mut cooldowns = Cooldowns::default();
    for receipt in recent.into_iter().rev().flat_map(|seq| index.read_receipt(seq)) {
        for mut cooldown in receipt.spending().map(|spending| spending.cooldowns.clone()).unwrap_or_default() {
            // If the clock was set back after this receipt, the cooldown would last too long.
            if receipt.ts > now + MINUTE {
                cooldown.until = now;
            }
            cooldowns.insert(cooldown);
        }
    }
    cooldowns
}
