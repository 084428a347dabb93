// TextEncoder, TextDecoder and the common part of Buffer.
(() => {
  const utf8 = {
    encode: (text) => Uint8Array.fromHex(__encode(JSON.stringify(text.toWellFormed()))),
    decode: (bytes) => JSON.parse(__decode(bytes.toHex())),
  };
  const latin1 = {
    encode: (text) => Uint8Array.from(text.split(""), (unit) => unit.charCodeAt(0)),
    decode: (bytes) => Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""),
  };
  // Node.js reads either alphabet, and skips anything else.
  const fromBase64 = (text) => {
    const digits = text.replaceAll("-", "+").replaceAll("_", "/").replace(/=[^]*|[^A-Za-z0-9+/]/g, "");
    return Uint8Array.fromBase64(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
  };
  const codecs = {
    utf8,
    latin1,
    ascii: latin1,
    binary: latin1,
    hex: { encode: (text) => Uint8Array.fromHex(text), decode: (bytes) => bytes.toHex() },
    base64: { encode: fromBase64, decode: (bytes) => bytes.toBase64() },
    base64url: {
      encode: fromBase64,
      decode: (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true }),
    },
  };
  const codec = (name = "utf8") => {
    const found = codecs[name.toLowerCase().replace("-", "")];
    if (!found) throw new TypeError(`Unknown encoding: ${name}`);
    return found;
  };

  globalThis.TextEncoder = class TextEncoder {
    encoding = "utf-8";
    encode(text = "") {
      return utf8.encode(String(text));
    }
  };

  globalThis.TextDecoder = class TextDecoder {
    encoding = "utf-8";
    constructor(label = "utf-8") {
      if (!/^utf-?8$/i.test(label)) throw new RangeError(`TextDecoder here reads only UTF-8, not ${label}`);
    }
    decode(data = new Uint8Array()) {
      const bytes = new Uint8Array(data.buffer ?? data, data.byteOffset, data.byteLength);
      return utf8.decode(bytes).replace(/^\ufeff/, "");
    }
  };

  globalThis.Buffer = class Buffer extends Uint8Array {
    static from(value, encoding) {
      if (typeof value === "string") return new Buffer(codec(encoding).encode(value));
      if (typeof value !== "object" || value === null) throw new TypeError(`Buffer.from cannot take ${value}`);
      return new Buffer(value.type === "Buffer" ? value.data : value);
    }
    static alloc(size, fill = 0) {
      return new Buffer(size).fill(fill);
    }
    static concat(parts) {
      return new Buffer(parts.flatMap((part) => [...part]));
    }
    static byteLength(value, encoding) {
      return Buffer.from(value, encoding).length;
    }
    static isBuffer(value) {
      return value instanceof Buffer;
    }
    equals(other) {
      return this.toHex() === other.toHex();
    }
    toString(encoding, start, end) {
      return codec(encoding).decode(this.subarray(start, end));
    }
    toJSON() {
      return { type: "Buffer", data: [...this] };
    }
  };
})();
