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

document.addEventListener("input", ({ target }) => {
  if (target.id !== "comment") return;
  target.setCustomValidity("");
  sessionStorage.setItem(draftKey(), target.value);
});

if (form()) form().elements.comment.value ||= sessionStorage.getItem(draftKey()) ?? "";

const decided = document.querySelector(".decided a");
if (decided) sessionStorage.removeItem(`draft:${decided.getAttribute("href")}`);
document.querySelector(".account").addEventListener("submit", () => sessionStorage.clear());
