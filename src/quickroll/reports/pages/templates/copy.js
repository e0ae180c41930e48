// A Copy button copies the text of the element before it. Without a clipboard, it selects that text.
document.addEventListener("click", async ({target}) => {
  if (!target.matches(".copy")) return;
  const source = target.previousElementSibling;
  target.dataset.label ??= target.textContent;
  try {
    await navigator.clipboard.writeText(source.textContent);
    target.textContent = "Copied";
  } catch {
    source.hidden = false;
    getSelection().selectAllChildren(source);
    target.textContent = "Selected";
  }
  setTimeout(() => target.textContent = target.dataset.label, 1500);
});
