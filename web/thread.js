// Renders an issue's description and comments.

import { renderRelativeTime } from "./components.js";
import { h, renderExternalLink } from "./dom.js";
import { pluralize } from "./format.js";

/**
 * Renders HTML that the server has sanitised. A `<template>` loads no resources, so each image is replaced by a button
 * before the browser can request it.
 * @param {string} html
 */
function renderMarkdown(html) {
  const template = h("template", { innerHTML: html });
  for (const image of template.content.querySelectorAll("img")) {
    const host = URL.parse(image.src)?.host;
    const loadButton = h("button", { type: "button" }, `Load image from ${host}${image.alt ? `: ${image.alt}` : ""}`);
    loadButton.onclick = (event) => {
      event.preventDefault();
      loadButton.replaceWith(h("img", { src: image.src, alt: image.alt }));
    };
    image.replaceWith(host ? loadButton : image.alt);
  }
  // Headings become paragraphs, so that an issue's text does not change the page's heading outline.
  for (const heading of template.content.querySelectorAll("h1, h2, h3, h4, h5, h6"))
    heading.replaceWith(h("p", "heading", [...heading.childNodes]));
  return h("div", { key: html, isStatic: true, className: "markdown" }, [...template.content.childNodes]);
}

/** @param {Post} post */
function renderPost({ author, roles, time, html }) {
  const body =
    html === null
      ? h("p", "muted", "This text was redacted.")
      : html.trim()
        ? renderMarkdown(html)
        : h("p", "muted", "No description.");
  return h(
    "div",
    `post ${roles.includes("maintainer") ? "by-maintainer" : ""}`,
    h(
      "p",
      "byline",
      h("strong", {}, author || "Unknown user"),
      roles.map((role) => h("span", "label", role)),
      renderRelativeTime(time),
    ),
    body,
  );
}

/** @param {OriginalIssue} original */
const renderOriginal = ({ number, title, state, url, post: openingPost }) =>
  h(
    "div",
    "original",
    h(
      "p",
      "byline",
      h("span", "muted", "Original"),
      renderExternalLink(url, `#${number}`),
      h("strong", {}, title),
      h("span", "label", state),
    ),
    openingPost && renderPost(openingPost),
  );

/** @param {Card} card @param {Thread} thread @param {OriginalIssue | null | undefined} original */
export function renderThread(card, { posts, left_out }, original) {
  const [openingPost, ...comments] = posts;
  if (!openingPost) return h("p", "muted", "The issue's text is unavailable until the next scan.");
  const currentIssue = h(
    "div",
    "current-issue",
    original &&
      h("p", "byline", h("span", "muted", "This issue"), h("strong", {}, card.title), h("span", "label", "open")),
    renderPost(openingPost),
  );
  return h(
    "div",
    "thread",
    h("div", `opening-posts ${original ? "side-by-side" : ""}`, currentIssue, original && renderOriginal(original)),
    left_out > 0 &&
      h("p", "muted", renderExternalLink(card.url, `${pluralize(left_out, "more comment")} in the repository`)),
    comments.map(renderPost),
  );
}
