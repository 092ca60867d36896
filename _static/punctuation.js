// A browser may break a line between a formula and the punctuation after it. Tie them together.
document.addEventListener("DOMContentLoaded", () => {
  for (const formula of document.querySelectorAll("span.math")) {
    const after = formula.nextSibling;
    const marks = after?.nodeType === Node.TEXT_NODE && after.data.match(/^[.,;:?!)]+/);
    if (!marks) continue;
    after.splitText(marks[0].length);
    const tie = document.createElement("span");
    tie.style.whiteSpace = "nowrap";
    formula.replaceWith(tie);
    tie.append(formula, after);
  }
  // An option such as --label keeps its dashes. A long name must be able to break, on a phone.
  for (const word of document.querySelectorAll("p span.pre")) {
    if (word.textContent.length <= 20) word.style.whiteSpace = "nowrap";
  }
  // No line may break inside "1.5 ± 0.2" or "4 → 2", or before a dagger.
  for (const article of document.querySelectorAll("article")) {
    const texts = document.createTreeWalker(article, NodeFilter.SHOW_TEXT);
    for (let text; (text = texts.nextNode()); ) {
      if (text.parentElement.closest("pre, code")) continue;
      const tied = text.data.replace(/(?<=\d) [±→] | †$/g, (marks) => marks.replaceAll(" ", "\u00a0"));
      if (tied !== text.data) text.data = tied;
    }
  }
});
