// What the policy's schema allows at a place in a TOML file that is still being written.

import policySchema from "../../../../docs/policy.schema.json";

interface Schema {
  $ref?: string;
  description?: string;
  type?: string;
  enum?: unknown[];
  anyOf?: Schema[];
  items?: Schema;
  properties?: Record<string, Schema>;
}

export interface Suggestion {
  kind: "table" | "key" | "value";
  text: string;
  description?: string;
}

export interface Suggestions {
  /** The characters before the cursor that a suggestion replaces. */
  typed: string;
  suggestions: Suggestion[];
}

const DEFINITIONS = policySchema.$defs as Record<string, Schema>;
const NONE: Suggestions = { typed: "", suggestions: [] };
/** Strings and comments, also those that the cursor is in. */
const STRING_OR_COMMENT =
  /"""[^]*?(?:"""|$)|'''[^]*?(?:'''|$)|"(?:\\.|[^"\\\n])*"?|'[^'\n]*'?|#.*/g;

/** `before` is the text up to the cursor. */
export function suggest(before: string): Suggestions {
  const last = [...before.matchAll(STRING_OR_COMMENT)].at(-1);
  const touching = last && last.index + last[0].length === before.length ? last[0] : "";
  const isOpenString = /^["'][\w-]*$/.test(touching);
  if (touching && !isOpenString) return NONE;
  const { path, line, used, isValue } = place(before);
  const header = /^\s*(\[[[\w-]*)$/.exec(line)?.[1];
  if (header && !isValue) return { typed: header, suggestions: tables() };
  const typed = isOpenString ? touching : (/[\w-]*$/.exec(before.slice(-100))?.[0] ?? "");
  if (isValue) return { typed, suggestions: values(at(path)) };
  if (isOpenString || line.includes("]")) return NONE;
  const keys = properties(at(path)).filter(
    ([key, schema]) => !used.has(key) && !(path.length === 0 && isTableList(schema)),
  );
  const suggestions = keys.map<Suggestion>(([key, { description }]) => ({
    kind: "key",
    text: key,
    description,
  }));
  return { typed, suggestions };
}

/** What the schema says of the key that ends `before`. */
export function describe(before: string, key: string): string | undefined {
  const { path, isValue } = place(before);
  return isValue ? undefined : at([...path, key]).find((each) => each.description)?.description;
}

/** The keys that lead to the cursor, and whether a value or a key goes there. */
function place(before: string) {
  const text = before.replace(STRING_OR_COMMENT, (found) => (found.startsWith("#") ? "" : '""'));
  let table: string[] = [];
  let used = new Set<string>();
  // For each open inline table or array, the key whose value is being written in it.
  let open: { bracket: string; key?: string }[] = [{ bracket: "" }];
  const tokens = /^[ \t\ufeff]*\[+[ \t]*([\w.-]+)[ \t]*\]+|([\w-]+)[ \t]*=|[[\]{},\n]/gm;
  for (const [token, header, key] of text.matchAll(tokens)) {
    const top = open.at(-1) ?? { bracket: "" };
    if (header) [table, used, open] = [header.split("."), new Set(), [{ bracket: "" }]];
    else if (key) top.key = key;
    else if (token === "{" || (token === "[" && (top.key ?? top.bracket))) {
      open.push({ bracket: token });
    } else if ("]}".includes(token) && top.bracket) open.pop();
    else if (token === (top.bracket ? "," : "\n")) top.key = undefined;
    if (key && !top.bracket) used.add(key);
  }
  const top = open.at(-1);
  return {
    path: [...table, ...open.flatMap(({ key }) => key ?? [])],
    line: top?.bracket ? "" : text.slice(text.lastIndexOf("\n") + 1),
    used: top?.bracket ? new Set<string>() : used,
    isValue: top?.bracket === "[" || top?.key !== undefined,
  };
}

function at(path: string[]): Schema[] {
  let schemas = forms({ $ref: policySchema.$ref });
  for (const key of path) {
    schemas = properties(schemas).flatMap(([name, schema]) => (name === key ? forms(schema) : []));
  }
  return schemas;
}

/** The schema, with all that it refers to, chooses among or holds as items. */
function forms(schema: Schema): Schema[] {
  const named = schema.$ref && DEFINITIONS[schema.$ref.replace("#/$defs/", "")];
  const parts = [named, schema.items, ...(schema.anyOf ?? [])];
  return [schema, ...parts.flatMap((part) => (part ? forms(part) : []))];
}

function properties(schemas: Schema[]): [string, Schema][] {
  return schemas.flatMap((schema) => Object.entries(schema.properties ?? {}));
}

function isTableList(schema: Schema): boolean {
  return schema.type === "array" && properties(forms(schema)).length > 0;
}

function tables(): Suggestion[] {
  return properties(at([])).flatMap<Suggestion>(([key, schema]) => {
    const text = isTableList(schema) ? `[[${key}]]` : schema.type === "object" && `[${key}]`;
    const description = forms(schema).find((each) => each.description)?.description;
    return text ? [{ kind: "table", text, description }] : [];
  });
}

function values(schemas: Schema[]): Suggestion[] {
  const all = schemas.flatMap(
    (each) => (each.type === "boolean" ? [true, false] : each.enum) ?? [],
  );
  return [...new Set(all)].map((value) => ({ kind: "value", text: JSON.stringify(value) }));
}
