// The websocket that says when something changed.

const firstRetry = 500;
const longestRetry = 15_000;

/**
 * Connects, and reconnects with jittered backoff, until the returned function is called.
 * With a run, each connection resumes after the last event seen; cursor.after is kept up to date.
 */
export function follow(cursor, { onOpen, onMessage, onClose }) {
  let socket;
  let timer;
  let failures = 0;

  function connect() {
    const url = new URL("/api/v1/stream", location.href.replace(/^http/, "ws"));
    if (cursor.run) url.search = new URLSearchParams(cursor);
    let openedAt = Infinity;
    socket = new WebSocket(url);
    socket.onopen = () => {
      openedAt = performance.now();
      onOpen();
    };
    socket.onmessage = ({ data }) => {
      if (cursor.run) cursor.after = JSON.parse(data).seq ?? cursor.after;
      onMessage();
    };
    socket.onclose = () => {
      // A server that accepts and drops at once must not reset the backoff.
      if (performance.now() - openedAt > longestRetry) failures = 0;
      const wait = Math.min(longestRetry, firstRetry * 2 ** failures++);
      timer = setTimeout(connect, wait * (0.5 + Math.random() / 2));
      onClose();
    };
  }

  connect();
  return () => {
    clearTimeout(timer);
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
  };
}
