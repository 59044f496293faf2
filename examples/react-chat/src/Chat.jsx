import { useChat } from "@ai-sdk/react";
import { useState } from "react";
import { transport, useModel } from "./model.js";

export function Chat() {
  const model = useModel();
  const { messages, sendMessage, status, stop, error, regenerate } = useChat({ transport });
  const [text, setText] = useState("");
  const isBusy = status === "submitted" || status === "streaming";

  function send(event) {
    event.preventDefault();
    sendMessage({ text });
    setText("");
  }

  return (
    <>
      <h1>Chat</h1>
      <div role="log">
        <div>
          {messages.map(({ id, role, parts }) => (
            <p key={id} className={role}>
              {parts.map((part) => (part.type === "text" ? part.text : null))}
            </p>
          ))}
        </div>
      </div>
      {!model.isReady && !model.error && (
        <label>
          Loading the model <progress value={model.progress} />
        </label>
      )}
      {model.error && <Failure error={model.error} retry={model.retry} />}
      {error && <Failure error={error} retry={regenerate} />}
      <form onSubmit={send}>
        <input
          aria-label="Message"
          placeholder="Ask anything"
          value={text}
          onChange={(event) => setText(event.target.value)}
          autoFocus
        />
        <button disabled={!model.isReady || isBusy || !text.trim()} hidden={isBusy}>
          Send
        </button>
        <button type="button" onClick={stop} hidden={!isBusy}>
          Stop
        </button>
      </form>
    </>
  );
}

function Failure({ error, retry }) {
  return (
    <p role="alert">
      {error.message} <button onClick={() => retry()}>Try again</button>
    </p>
  );
}
