// Puts an app's chat on a page:  <script src="https://HOST/embed.js" data-app="APP" async></script>
// It adds one element and one global, `chatloom`. It writes no markup and no inline style, so that it runs
// under a strict content policy.
(() => {
  const script = document.currentScript;
  const source = new URL(script.src);
  const options = { ...Object.fromEntries(source.searchParams), ...script.dataset };
  if (!options.app) return console.error("chatloom: name the app in the script's data-app attribute.");
  if (window.chatloom?.open) return;

  const address = new URL(`chat/${encodeURIComponent(options.app)}?widget`, source);
  const language = options.lang || document.documentElement.lang || navigator.language;
  const words = /^zh/i.test(language)
    ? { open: "打开聊天", close: "关闭聊天", news: "打开聊天：有新消息", title: "聊天" }
    : { open: "Open the chat", close: "Close the chat", news: "Open the chat: new message", title: "Chat" };
  const side = options.position === "left" ? "left" : "right";
  const color = CSS.supports("color", options.color) ? options.color : "#4352c9";
  const phone = "(max-width: 480px), (max-height: 480px)";
  const icons = {
    open: "M5 4h14a2 2 0 0 1 2 2v9a2 2 0 0 1-2 2h-8l-4 4v-4H5a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2zM8 9h8M8 12.5h5",
    close: "M6 9.5l6 6 6-6",
  };
  const styles = `
    :host { all: initial !important; }
    @media print { :host { display: none !important; } }
    button, iframe { position: fixed; z-index: 2147483000; ${side}: 20px; border: 0; }
    button { bottom: 20px; display: grid; place-items: center; width: 56px; height: 56px; padding: 0;
      border-radius: 50%; background: ${color}; box-shadow: 0 4px 16px #0003; cursor: pointer;
      color: #fff; color: oklch(from ${color} clamp(0, (0.66 - l) * 1000, 1) 0 0); }
    button:hover { scale: 1.05; }
    button:focus-visible { outline: 2px solid ${color}; outline-offset: 3px; }
    button.news::after { content: ""; position: absolute; top: 0; right: 0; width: 12px; height: 12px;
      border: 2px solid #fff; border-radius: 50%; background: #e5484d; }
    svg { width: 26px; fill: none; stroke: currentColor; stroke-width: 1.8; stroke-linecap: round;
      stroke-linejoin: round; }
    iframe { bottom: 88px; width: 400px; height: min(680px, 100dvh - 108px); border-radius: 16px;
      background: #fff; box-shadow: 0 0 0 1px #0000000f, 0 12px 48px #0003; }
    iframe[inert] { visibility: hidden; opacity: 0; translate: 0 12px; }
    @media not (prefers-reduced-motion) {
      button { transition: scale 0.15s; }
      iframe { transition: opacity 0.15s, translate 0.15s; }
    }
    @media ${phone} {
      iframe { inset: 0; width: 100%; height: 100%; border-radius: 0; }
      iframe.ready:not([inert]) + button { display: none; }
    }`;

  // Reads, or with a value writes. If storage is refused, the chat lasts only as long as the page.
  const stored = (name, value) => {
    try {
      const key = `chatloom:${address.pathname}`;
      return value === undefined
        ? JSON.parse(window[name].getItem(key))
        : window[name].setItem(key, JSON.stringify(value));
    } catch {
      return null;
    }
  };
  let memory = stored("localStorage") ?? {};
  let token = options.token;
  let isOpen = false;
  let takesFocus = false; // false when the chat merely stays open from the last page
  let isReady = false;

  const host = document.createElement("chatloom-widget");
  const root = host.attachShadow({ mode: "open" });
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(styles);
  root.adoptedStyleSheets = [sheet];
  const button = root.appendChild(document.createElement("button"));
  const svg = button.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "svg"));
  const path = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.ariaHidden = "true";
  const frame = Object.assign(document.createElement("iframe"), { title: words.title, src: address.href });
  frame.sandbox =
    "allow-scripts allow-same-origin allow-forms allow-popups allow-popups-to-escape-sandbox allow-downloads";
  frame.onload = () =>
    setTimeout(
      () =>
        isReady ||
        console.error(
          `chatloom: ${options.app} must be public, and list ${location.origin} under [chat] origins.`,
        ),
      5000,
    );

  function draw() {
    const hasNews = !isOpen && Boolean(memory.hasNews);
    button.ariaLabel = isOpen ? words.close : hasNews ? words.news : words.open;
    button.ariaExpanded = String(isOpen);
    button.classList.toggle("news", hasNews);
    path.setAttribute("d", isOpen ? icons.close : icons.open);
    frame.inert = !isOpen;
    frame.classList.toggle("ready", isReady);
    // Nothing more is fetched until someone opens the chat, or is waiting for an answer.
    if (!frame.parentNode && (isOpen || memory.isWaiting)) root.prepend(frame);
  }

  function sendSettings() {
    const settings = {
      chatloom: "settings",
      memory,
      token,
      language,
      color,
      theme: options.theme,
      isOpen,
      takesFocus,
    };
    if (isReady) frame.contentWindow?.postMessage(settings, source.origin);
  }

  function show(wanted) {
    const hadFocus = root.activeElement;
    stored("sessionStorage", (isOpen = takesFocus = wanted));
    draw();
    if (isOpen) frame.focus();
    else if (hadFocus) button.focus();
    sendSettings();
  }

  addEventListener("message", ({ source: sender, origin, data }) => {
    if (!sender || sender !== frame.contentWindow || origin !== source.origin) return;
    if (data.chatloom === "ready") {
      isReady = true;
      memory = stored("localStorage") ?? memory; // another tab may have chatted since
      sendSettings();
    }
    if (data.chatloom === "remember") stored("localStorage", (memory = data.memory));
    if (data.chatloom === "close") show(false);
    if (data.chatloom === "expired") dispatchEvent(new Event("chatloom:expired"));
    draw();
  });
  button.onclick = () => show(!isOpen);

  window.chatloom = {
    open: () => show(true),
    close: () => show(false),
    /** Takes a signed token for the customer, or null once they have signed out. */
    identify(given) {
      token = given;
      sendSettings();
    },
  };

  function mount() {
    // The chat stays open from page to page, except on a phone, where it would cover the page.
    isOpen ||= Boolean(stored("sessionStorage")) && !matchMedia(phone).matches;
    draw();
    document.body.append(host);
    dispatchEvent(new Event("chatloom:ready"));
  }
  if (document.body) mount();
  else addEventListener("DOMContentLoaded", mount);
})();
