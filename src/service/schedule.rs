//! A cron expression, run by tokio-cron-scheduler in UTC.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Result, anyhow, ensure};
use tokio::sync::Mutex;
use tokio_cron_scheduler::{Job, JobScheduler};

use crate::domain::Time;

const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// A running cron schedule.
#[derive(Clone)]
pub struct Schedule {
    scheduler: JobScheduler,
    job: Arc<Mutex<Job>>,
}

impl Schedule {
    /// Calls `on_tick`, which must not block, whenever `expression` matches. An optional sixth field, written first,
    /// gives the seconds. Fails if `expression` is invalid, never matches, or restricts both day and weekday.
    pub async fn start(expression: &str, on_tick: impl Fn() + Send + Sync + 'static) -> Result<Self> {
        let build_syntax_error = || {
            anyhow!(
                "the schedule {expression:?} is not a cron expression: write five fields in UTC (minute 0-59, hour 0-23, day, month, weekday), such as \"*/30 * * * *\""
            )
        };
        let mut fields: Vec<&str> = expand_macro(expression).split_whitespace().collect();
        if fields.len() == 5 {
            fields.insert(0, "0");
        }
        let [_, _, _, day, _, weekday] = fields[..] else { return Err(build_syntax_error()) };
        // cron runs when either `day` or `weekday` matches, but this scheduler requires both.
        ensure!(
            day.starts_with('*') || weekday.starts_with('*'),
            "the schedule {expression:?} sets both a day of the month and a weekday: set one of them"
        );

        let pattern = fields.join(" ");
        let on_tick = Arc::new(on_tick);
        let create_job = move || {
            let on_tick = on_tick.clone();
            Ok(Job::new(&pattern, move |_, _| on_tick())?)
        };
        let job = create_job().map_err(|_| build_syntax_error())?;
        let scheduler = JobScheduler::new().await?;
        scheduler.add(job.clone()).await?;
        scheduler.start().await?;
        let schedule = Self { scheduler, job: Arc::new(job.into()) };
        ensure!(
            schedule.get_next_run().await.is_some(),
            "the schedule {expression:?} never matches: choose a day that exists"
        );
        tokio::spawn(schedule.clone().follow_clock_changes(create_job));
        Ok(schedule)
    }

    /// Returns the time of the next run, or `None` if the scheduler reports none.
    pub async fn get_next_run(&self) -> Option<Time> {
        let job_id = self.job.lock().await.guid();
        Some(Time(self.scheduler.clone().next_tick_for_job(job_id).await.ok()??.timestamp()))
    }

    /// Replaces the job whenever the clock is set back, because the scheduler stores its next run as an absolute time.
    async fn follow_clock_changes(self, create_job: impl Fn() -> Result<Job>) -> Result<()> {
        let mut previous_time = SystemTime::now();
        loop {
            tokio::time::sleep(CLOCK_CHECK_INTERVAL).await;
            let now = SystemTime::now();
            if now < previous_time {
                let mut job = self.job.lock().await;
                self.scheduler.remove(&job.guid()).await?;
                *job = create_job()?;
                self.scheduler.add(job.clone()).await?;
            }
            previous_time = now;
        }
    }
}

/// Expands a crontab macro such as `@hourly`. Any other expression is returned unchanged.
fn expand_macro(expression: &str) -> &str {
    match expression.trim() {
        "@hourly" => "0 * * * *",
        "@daily" | "@midnight" => "0 0 * * *",
        "@weekly" => "0 0 * * SUN",
        "@monthly" => "0 0 1 * *",
        "@yearly" | "@annually" => "0 0 1 1 *",
        other => other,
    }
}
