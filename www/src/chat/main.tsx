// Starts the chat page.

import { IconButton } from "../shared/controls.js";
import { acceptDrops } from "../shared/drops.js";
import { askBeforeLeaving } from "../shared/leaving.js";
import { startPage } from "../shared/page.js";
import { PickerView } from "../shared/picker-view.js";
import { isWeights } from "../shared/source.js";
import { looksLikePicture, pastedPictures } from "./attachments.js";
import { CameraDialog } from "./camera-dialog.js";
import { Chat } from "./chat.js";
import { Composer } from "./composer.js";
import { SpeechModelDialog } from "./dictation-view.js";
import { loadLastModel, rememberModels } from "./last-model.js";
import { SettingsDialog } from "./settings-dialog.js";
import { Sidebar } from "./sidebar.js";
import { Transcript } from "./transcript.js";

function Toolbar({ chat: { picker, showsList, showsSettings } }: { chat: Chat }) {
  return (
    <div id="toolbar">
      <IconButton
        id="show-sidebar"
        icon="list"
        label="Conversations"
        aria-controls="sidebar"
        aria-expanded={showsList.value}
        onClick={() => (showsList.value = !showsList.value)}
      />
      <section id="model" class="picker" aria-label="Model" data-refocus=".current">
        <PickerView picker={picker} asksContextSize />
      </section>
      <IconButton
        id="show-settings"
        icon="sliders"
        label="Settings"
        aria-haspopup="dialog"
        onClick={() => (showsSettings.value = true)}
      />
    </div>
  );
}

function ChatPage({ chat }: { chat: Chat }) {
  return (
    <div id="panes" class={chat.showsList.value ? "listing" : undefined} data-refocus="#message, #send">
      <h1 class="unseen">Chat</h1>
      <Sidebar chat={chat} />
      <Toolbar chat={chat} />
      <Transcript chat={chat} />
      <div id="dock">
        <Composer chat={chat} />
        <p id="hint" class="note">
          Small models often make things up.
        </p>
      </div>
      <SettingsDialog chat={chat} />
      <SpeechModelDialog dictation={chat.dictation} />
      <CameraDialog open={chat.showsCamera} onPhoto={(photo) => chat.attachments.add([photo])} />
    </div>
  );
}

const chat = new Chat();
startPage(<ChatPage chat={chat} />);

addEventListener("keydown", ({ key, target }) => {
  if (key !== "Escape" || (target as Element).closest("dialog")) return;
  if (chat.dictation.seconds.value === undefined) chat.stop();
  else chat.dictation.cancel();
});
addEventListener("paste", (event) => void chat.attachments.add(pastedPictures(event)));
acceptDrops((files) => {
  if (files.some(looksLikePicture) && !files.some(({ name }) => isWeights(name))) return chat.attachments.add(files);
  const isExport = files.length === 1 && /\.json$/i.test(files[0].name);
  return isExport ? chat.import(files[0]) : chat.picker.load(files);
});
askBeforeLeaving(() =>
  chat.history.writeFailure.value ? "The messages that are not stored will be lost." : undefined,
);
rememberModels(chat.picker, chat.preferences);
void loadLastModel(chat.picker, chat.preferences);
