// This only opens the panel, where the model runs: a service worker cannot start threads, and is ended when it is idle.

chrome.sidePanel.setPanelBehavior({ openPanelOnActionClick: true });

chrome.runtime.onInstalled.addListener(() => {
  chrome.contextMenus.create({ id: "ask", title: "Ask about this text", contexts: ["selection"] });
});

chrome.contextMenus.onClicked.addListener(({ selectionText }, { windowId }) => {
  // After an await, Chrome would no longer take this for the user's gesture.
  chrome.sidePanel.open({ windowId });
  // A message would be lost on a panel that is still opening.
  chrome.storage.session.set({ selection: selectionText });
});
