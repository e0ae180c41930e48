document.addEventListener("click", async ({target}) => {
  if (!target.matches(".copy")) return;
  const command = target.previousElementSibling;
  try {
    await navigator.clipboard.writeText(command.textContent);
    target.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(command);
    target.textContent = "Selected";
  }
  setTimeout(() => target.textContent = "Copy", 1500);
});
