// Building the page. A string only ever becomes a text node, so it is never markup.

export type Child = Node | string | false | null | undefined;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: (Child | Child[])[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  made.className = className;
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

/** `key` is the one that presses it, and is shown on it. */
export function button(
  text: string,
  key: string,
  press: (event: UIEvent) => void,
  className = "",
): HTMLButtonElement {
  const made = element("button", className, text, key && element("kbd", "", key));
  made.type = "button";
  made.ariaLabel = text;
  if (key) made.ariaKeyShortcuts = made.dataset.key = key;
  made.addEventListener("click", press);
  return made;
}
