// Submits reviews to the server, which stores them before it responds.

import { ApiError, getErrorMessage, postJson } from "./api.js";
import { requestRefresh } from "./state.js";

const MAX_BATCH_SIZE = 500;

/** Submissions run in order, so that an undo never reaches the server before its approval. @type {Promise<unknown>} */
let lastSubmission = Promise.resolve();

/**
 * Returns one result per review. If a request fails, each of its reviews gets a result with `error`.
 * @param {Review[]} reviews
 * @returns {Promise<ReviewResult[]>}
 */
export function submitReviews(reviews) {
  const submission = lastSubmission.then(async () => {
    const results = [];
    for (let start = 0; start < reviews.length; start += MAX_BATCH_SIZE)
      results.push(...(await postBatch(reviews.slice(start, start + MAX_BATCH_SIZE))));
    requestRefresh();
    return results;
  });
  lastSubmission = submission;
  return submission;
}

/** @param {Review[]} reviews @returns {Promise<ReviewResult[]>} */
async function postBatch(reviews) {
  try {
    return (await postJson("api/reviews", { reviews })).results;
  } catch (error) {
    const isOutcomeUnknown = error instanceof ApiError && error.status === 0;
    const message = isOutcomeUnknown
      ? "the server did not respond. If the card stays in the queue, nothing was stored"
      : getErrorMessage(error);
    return reviews.map(({ decision }) => ({ decision, error: message }));
  }
}

/** Returns what `review` would write, without storing it. @param {Review} review @returns {Promise<ReviewResult>} */
export const previewReview = (review) =>
  postJson("api/reviews", { reviews: [review], dry_run: true }).then(
    ({ results }) => results[0],
    (error) => ({ decision: review.decision, error: getErrorMessage(error) }),
  );

/**
 * Returns the changes in `plan`, for a review's `shown` field. The server makes no change beyond these.
 * @param {Changes} plan
 * @returns {Changes}
 */
export const extractChanges = ({ labels, removed_labels, type, removed_type }) => ({
  labels,
  removed_labels,
  type,
  removed_type,
});
