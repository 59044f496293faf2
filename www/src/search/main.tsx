// Starts the search page, which finds passages in a visitor's text files by their meaning.

import { ActivityView } from "../shared/activity-view.js";
import { FileButton, IconButton } from "../shared/controls.js";
import { directionOf } from "../shared/direction.js";
import { acceptDrops } from "../shared/drops.js";
import { count } from "../shared/format.js";
import { startPage } from "../shared/page.js";
import { PickerCard } from "../shared/picker-view.js";
import { isWeights } from "../shared/source.js";
import type { Hit } from "./ranking.js";
import { Search } from "./search.js";

function Files({ search }: { search: Search }) {
  return (
    <section id="files" class="card" aria-label="Files" data-refocus="input">
      <h2>Files</h2>
      <ul class="rows">
        {[...search.files.value].map(([name, { passages }]) => (
          <li key={name}>
            <span class="row">
              <span>{name}</span>
              <small>{passages ? count(passages.length, "passage") : "waiting"}</small>
            </span>
            <IconButton icon="trash" label={`Remove ${name}`} onClick={() => search.remove(name)} />
          </li>
        ))}
      </ul>
      <div class="fields">
        <FileButton name="texts" picks="files" onFiles={(files) => search.add(files)}>
          Add text files
        </FileButton>
        <small class="with-mouse">or drop files or a folder on the page</small>
      </div>
      <ActivityView id="reading" activity={search.reading} />
    </section>
  );
}

function HitView({ hit: { file, line, text, similarity, place, relevance } }: { hit: Hit }) {
  const scores = `similarity ${similarity.toFixed(2)}`;
  return (
    <li>
      <p dir={directionOf(text)}>{text}</p>
      <small>
        <cite>
          <bdi dir="ltr">{file}</bdi>, line {line}
        </cite>{" "}
        · {relevance === undefined ? scores : `relevance ${relevance.toFixed(2)} · ${scores}, place ${place}`}
      </small>
    </li>
  );
}

function Query({ search }: { search: Search }) {
  const [query, answer] = [search.query.value, search.answer.value];
  function onSubmit(event: Event): void {
    event.preventDefault();
    search.submit();
  }
  return (
    <section id="searching" class="card" aria-label="Search" data-refocus="#query">
      <form class="address fields" role="search" onSubmit={onSubmit}>
        <input
          id="query"
          type="search"
          aria-label="Query"
          placeholder="Ask in any language"
          autocomplete="off"
          required
          dir={directionOf(query)}
          value={query}
          onInput={({ currentTarget }) => (search.query.value = currentTarget.value)}
        />
        <button class="primary">Search</button>
      </form>
      <ActivityView id="activity" activity={search.working} />
      <p class={answer ? "note" : "unseen"} role="status">
        {answer && (
          <>
            {count(answer.hits.length, "passage")} for “<bdi>{answer.query}</bdi>”, best first
          </>
        )}
      </p>
      <ol id="hits">
        {answer?.hits.map((hit) => (
          <HitView hit={hit} />
        ))}
      </ol>
    </section>
  );
}

const search = new Search();
startPage(
  <div data-refocus="#query">
    <h1>Search your files</h1>
    <p class="lead">Find passages by what they mean, whatever their words or language. No file leaves this device.</p>
    <PickerCard id="model" title="Embedder" picker={search.embedderPicker} />
    <PickerCard id="reranker" title="Reranker" remark="optional, for a better order" picker={search.rerankerPicker} />
    <Files search={search} />
    <Query search={search} />
  </div>,
);

acceptDrops((files, zone) => {
  if (!files.some(({ name }) => isWeights(name))) return search.add(files);
  return (zone.id === "reranker" ? search.rerankerPicker : search.embedderPicker).load(files);
}, "#model, #reranker, #files");
