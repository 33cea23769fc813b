// Reads the filter: the requirements of a label selector, as kubectl's -l takes them, among plain words.

const TOKEN = String.raw`[^\s,()=!<>:]`; // no label has a colon, and every taint has one
const TERM = new RegExp(
  String.raw`(?:!\s*(?<absent>${TOKEN}+)` +
    String.raw`|(?<key>${TOKEN}+)(?:\s*(?<sign>==|=|!=|<|>)\s*(?<value>${TOKEN}*)` +
    String.raw`|\s+(?<set>in|notin)\s*\((?<values>[^()]*)\)))(?=[\s,]|$)|(?<word>[^\s,]+)`,
  "g",
);
const INTEGER = /^[+-]?\d+$/;

// Returns terms that are either { word } or { key, accepts }. `accepts` is given undefined for an absent label.
function parseTerms(text) {
  return [...text.matchAll(TERM)].map(({ groups: { word, absent, key, sign, value, set, values } }) => {
    if (word) return { word };
    if (absent) return { key: absent, accepts: (own) => own === undefined };
    if (sign === "<" || sign === ">") {
      const compares = (own) => (sign === "<" ? BigInt(own) < BigInt(value) : BigInt(own) > BigInt(value));
      return { key, accepts: (own) => INTEGER.test(own) && INTEGER.test(value) && compares(own) };
    }
    const listed = set ? values.split(",").map((one) => one.trim()) : [value];
    const isNegated = sign === "!=" || set === "notin";
    return { key, accepts: (own) => listed.includes(own) !== isNegated };
  });
}
