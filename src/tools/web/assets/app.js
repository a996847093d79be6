// Live updates and a few conveniences. Every page works without this.
'use strict';

const MIN_PERIOD_MS = 3000;
/** A page that took longer is asked for less often, which bounds its cost to the server. */
const PERIOD_PER_MS_TAKEN = 100;
const MAX_PERIOD_MS = 120000;
const IDLE_MS = 30000;
const PATIENCE_MS = 40000;

let lastUse = Date.now();
/** @type {Element | undefined} The page as it was last fetched. */
let latest;
/** Whether the browser is waiting for a search. */
let isWaiting = false;

/** @param {string} id */
const byId = (id) => document.getElementById(id);

/** @returns {HTMLInputElement[]} */
const ticks = () => Array.from(document.querySelectorAll('input[type=checkbox][name=id]'));

/**
 * Says something at the foot of the window, where it moves nothing. With no text, it stops.
 * @param {string} [text]
 * @param {[string, () => void]} [action] A button's label, and what it does.
 */
function toast(text = '', action) {
  const box = byId('toast');
  if (!box || (box.firstChild?.textContent ?? '') === text) return;
  box.replaceChildren(...(text ? [text] : []));
  if (action) {
    const button = document.createElement('button');
    button.textContent = action[0];
    button.addEventListener('click', action[1]);
    box.append(button);
  }
}

/**
 * Whether to replace it would take away a selection, the focus or a scrolled view.
 * @param {Element} element
 */
function isInUse(element) {
  const selection = getSelection();
  const isSelected = selection && !selection.isCollapsed && selection.containsNode(element, true);
  return isSelected || element.contains(document.activeElement) || element.scrollTop > 0;
}

/** @param {Element} parent */
function childrenByKey(parent) {
  let place = 0;
  return new Map(
    Array.from(parent.children, (child) => {
      const key = child.getAttribute('data-key');
      return [key === null ? `${child.tagName} ${place++}` : `key ${key}`, child];
    }),
  );
}

/**
 * Replaces a value, unless that would move what is around it.
 * @param {Element} old
 * @param {Element} fresh
 * @returns {boolean} Whether it has.
 */
function swap(old, fresh) {
  const frame = old.closest('tr') ?? old.parentElement;
  if (!frame || isInUse(old)) return false;
  const height = frame.clientHeight;
  const copy = /** @type {Element} */ (fresh.cloneNode(true));
  old.replaceWith(copy);
  if (frame.clientHeight !== height) copy.replaceWith(old);
  return copy.isConnected;
}

/**
 * Brings values up to date where they stand. It never adds, removes or reorders.
 * @param {Element} old
 * @param {Element} fresh
 * @returns {boolean} Whether the two are now alike.
 */
function update(old, fresh) {
  if (old.hasAttribute('data-still') || old.isEqualNode(fresh)) return true;
  if (old.matches('td, dd, [data-swap]')) return swap(old, fresh);
  old.setAttribute('class', fresh.getAttribute('class') ?? '');
  const [own, others] = [childrenByKey(old), childrenByKey(fresh)];
  let isAlike = [...own.keys()].join('\n') === [...others.keys()].join('\n');
  for (const [key, child] of own) {
    const other = others.get(key);
    if (other) isAlike = update(child, other) && isAlike;
    else child.classList.add('gone');
  }
  return isAlike;
}

/**
 * Takes the new page whole, but for what has been typed or ticked.
 * @param {Element} page
 * @param {Element} fresh
 */
function replace(page, fresh) {
  const ticked = new Set(ticks().flatMap((tick) => (tick.checked ? [tick.value] : [])));
  const forms = Array.from(page.querySelectorAll('form[data-still]'));
  page.replaceChildren(...fresh.cloneNode(true).childNodes);
  page.querySelectorAll('form[data-still]').forEach((form, index) => form.replaceWith(forms[index] ?? form));
  for (const tick of ticks()) tick.checked = ticked.has(tick.value);
  showScope();
  const lost = ticked.size - ticks().filter((tick) => tick.checked).length;
  toast(lost ? `${lost} of the ticked jobs no longer match, and are not ticked.` : '');
}

/** @returns {Promise<Response | undefined>} Nothing if the dashboard does not answer. */
async function fetchAgain() {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  return fetch(location.href, { headers: { 'x-live': '1' }, signal }).catch(() => undefined);
}

/** @param {HTMLElement} page */
async function refresh(page) {
  const response = await fetchAgain();
  const text = (await response?.text().catch(() => '')) ?? '';
  const fresh = new DOMParser().parseFromString(text, 'text/html').getElementById('page');
  /** @type {[string, () => void]} */
  const reload = [response?.redirected ? 'Log in' : 'Reload', () => location.reload()];
  if (isWaiting) return;
  page.classList.toggle('stale', !response?.ok || !fresh);
  if (response?.redirected) return toast('Your login has ended.', reload);
  if (!response || response.status >= 500) {
    return toast('Disconnected, so this may be out of date. Check the server. Retrying…');
  }
  if (!response.ok || !fresh) return toast('This is gone, or can no longer be read.', reload);
  if (update(page, fresh)) return toast();
  const isIdle = Date.now() - lastUse > IDLE_MS && !page.matches(':hover') && !isInUse(page);
  if (page.dataset.live === 'idle' && isIdle) return replace(page, fresh);
  latest = fresh;
  toast('There are changes.', ['Show them', () => replace(page, latest ?? fresh)]);
}

/** @param {() => Promise<void>} task */
async function repeat(task) {
  for (let taken = 0; ; ) {
    const period = Math.min(Math.max(MIN_PERIOD_MS, taken * PERIOD_PER_MS_TAKEN), MAX_PERIOD_MS);
    await new Promise((resolve) => setTimeout(resolve, period));
    if (document.hidden) continue;
    const began = performance.now();
    await task();
    taken = document.querySelector('.stale, [data-outage]') ? 0 : performance.now() - began;
  }
}

function showScope() {
  const [scope, count] = [byId('scope'), ticks().filter((tick) => tick.checked).length];
  if (scope) scope.textContent = count ? `${count} ticked:` : 'All that match:';
}

/** Offers to cancel a search, if it is slow. To stop loading cancels its query. */
function awaitSearch() {
  isWaiting = true;
  const stop = () => {
    window.stop();
    isWaiting = false;
    toast();
  };
  setTimeout(() => isWaiting && toast('Searching…', ['Cancel', stop]), 300);
}

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  root.dataset.theme = (root.dataset.theme ?? system) === 'dark' ? 'light' : 'dark';
  localStorage.setItem('jobwire-theme', root.dataset.theme);
}

document.addEventListener('click', ({ target }) => {
  if (!(target instanceof Element)) return;
  if (target.id === 'theme') switchTheme();
  if (target.id === 'menu') target.ariaExpanded = String(target.ariaExpanded !== 'true');
  if (target.matches('a[data-search]')) awaitSearch();
});

document.addEventListener('change', ({ target }) => {
  if (target instanceof HTMLInputElement && target.id === 'tick-all') {
    for (const tick of ticks()) tick.checked = target.checked;
  }
  showScope();
});

document.addEventListener('submit', ({ target, submitter }) => {
  if (!(target instanceof HTMLFormElement) || submitter?.hasAttribute('data-download')) return;
  if (target.hasAttribute('data-search')) awaitSearch();
  if (target.method === 'post') setTimeout(() => toast('Working… It goes on if you leave.'), 300);
});

// Keeps URLs short enough to read and to send.
document.addEventListener('formdata', (event) => {
  if (!(event instanceof FormDataEvent) || !(event.target instanceof HTMLFormElement)) return;
  if (event.target.method !== 'get') return;
  for (const [name, value] of [...event.formData]) if (value === '') event.formData.delete(name);
});

document.addEventListener('keydown', (event) => {
  const { target, key } = event;
  if (target instanceof HTMLTextAreaElement && key === 'Enter' && (event.ctrlKey || event.metaKey)) {
    target.form?.requestSubmit();
  }
  const search = document.querySelector('input[type=search]');
  const isTyping = target instanceof Element && target.matches('input, textarea, select');
  if (key === '/' && !isTyping && search instanceof HTMLElement) {
    event.preventDefault();
    search.focus();
  }
});

for (const use of ['pointermove', 'keydown', 'scroll']) {
  addEventListener(use, () => (lastUse = Date.now()), { passive: true });
}

// Also after the back button.
addEventListener('pageshow', () => {
  isWaiting = false;
  toast();
  showScope();
});

document.addEventListener('DOMContentLoaded', () => {
  const page = byId('page');
  if (page?.dataset.live) repeat(() => refresh(page));
  if (document.querySelector('[data-outage]')) {
    repeat(async () => {
      // To reload could send a form again.
      if (((await fetchAgain())?.status ?? 503) < 500) location.replace(location.href);
    });
  }
});

document.documentElement.classList.add('scripted');
const chosenTheme = localStorage.getItem('jobwire-theme');
if (chosenTheme) document.documentElement.dataset.theme = chosenTheme;
