// Everything that goes to or comes from the viewer's server.

const token = new URLSearchParams(location.search).get("token");
const RETRY_MS = 500;

export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  return `/${path}?${new URLSearchParams([...given, ["token", token]])}`;
}

// A packet is the length of a JSON header, the header, and then any pixels.
function unpack(buffer) {
  const length = new DataView(buffer).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  return { ...header, pixels: new Uint8Array(buffer, 4 + length) };
}

export async function request(path, query, options) {
  const response = await fetch(address(path, query), options).catch(() => {
    throw new Error("The station did not answer, so that was not done. Try it again.");
  });
  if (response.ok) return response;
  throw new Error(response.status === 400 ? (await response.json()).error : await response.text());
}

export const get = async (path, query) => (await request(path, query)).json();
export const getPacket = async (path, query) => unpack(await (await request(path, query)).arrayBuffer());
export const post = (path, query, body) => request(path, query, { method: "POST", body: JSON.stringify(body) });
export const command = (name, options = {}) => post("command", {}, { name, ...options });

// Each connection starts with the daemon's state and its current field. Gives a way to start again.
export function listen(onEvent, onLost) {
  let socket;
  function connect() {
    if (socket) {
      socket.onclose = socket.onmessage = null;
      socket.close();
    }
    socket = new WebSocket(`ws://${location.host}${address("events")}`);
    socket.binaryType = "arraybuffer";
    socket.onmessage = (message) => onEvent(unpack(message.data));
    socket.onclose = () => {
      onLost();
      setTimeout(connect, RETRY_MS);
    };
  }
  connect();
  return connect;
}
