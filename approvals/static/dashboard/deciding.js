// The decision form works without this. It adds guards against slips, and keeps a draft.

const form = () => document.getElementById("decision");
const draftKey = () => `draft:${form().getAttribute("action")}`;
const isDecisionButton = (event) => event.target.matches("#decision button");

// The second half of a double click, or a held key, was meant for the call before this one.
document.addEventListener("keydown", (event) => {
  if (isDecisionButton(event) && event.repeat && event.key !== "Tab") event.preventDefault();
});

document.addEventListener("click", (event) => {
  if (!isDecisionButton(event)) return;
  if (event.detail > 1) return event.preventDefault();
  const { comment } = form().elements;
  const lacksReason = event.target.value === "reject" && !comment.value.trim();
  comment.setCustomValidity(lacksReason ? "Give a reason. The agent is told it." : "");
});

document.addEventListener("submit", (event) => {
  if (event.target !== form()) return;
  if (form().ariaBusy === "true") return event.preventDefault();
  form().ariaBusy = "true";
  // If the reply never comes, a second try is safe: the server decides a call only once.
  setTimeout(() => form()?.removeAttribute("aria-busy"), 5000);
});

const texts = () => [...form().querySelectorAll("textarea")];
const choices = () => [...form().querySelectorAll(".question input")];

document.addEventListener("input", ({ target }) => {
  if (!form()?.contains(target)) return;
  form().elements.comment.setCustomValidity("");
  const draft = {
    digest: form().elements.digest.value,
    texts: Object.fromEntries(texts().map((text) => [text.name, text.value])),
    choices: choices().map((choice) => choice.checked),
  };
  sessionStorage.setItem(draftKey(), JSON.stringify(draft));
});

function restore(draft) {
  for (const text of texts()) {
    text.value ||= draft.texts[text.name] ?? "";
    if (text.value) text.closest("details")?.setAttribute("open", "");
  }
  // Choices go by position, so they mean nothing once the call has changed.
  if (draft.digest !== form().elements.digest.value) return;
  choices().forEach((choice, at) => (choice.checked = draft.choices[at]));
}

const saved = form() && sessionStorage.getItem(draftKey());
if (saved) restore(JSON.parse(saved));

const decided = document.querySelector(".decided a");
if (decided) sessionStorage.removeItem(`draft:${decided.getAttribute("href")}`);
document.querySelector(".account").addEventListener("submit", () => sessionStorage.clear());
