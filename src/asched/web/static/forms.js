// A double click is one request, even if its second click lands on the next page's button.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post]")) event.preventDefault();
});

const RETRY_AFTER = 10000; // In case the first request gets no answer.
let sentAt = -Infinity;
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.timeStamp - sentAt < RETRY_AFTER) return event.preventDefault();
  sentAt = event.timeStamp;
  event.submitter?.setAttribute("aria-busy", "true");
});
addEventListener("pageshow", () => (sentAt = -Infinity));

// A preview is of what was typed then, so its button goes when that changes.
addEventListener("input", () => document.querySelector(".preview")?.remove());

addEventListener("DOMContentLoaded", () => {
  const ownZone = document.getElementById("own-zone");
  if (!ownZone) return;
  ownZone.hidden = false;
  ownZone.onclick = () => {
    document.getElementById("zone").value = Intl.DateTimeFormat().resolvedOptions().timeZone;
  };
});
