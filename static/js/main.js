// Every page works without scripts. These add the viewer's zone, refreshing, actions in place and
// the keyboard.

import { startActions } from "./actions.js";
import { startCopying } from "./copying.js";
import { startDialogs } from "./dialogs.js";
import { startDrafts } from "./drafts.js";
import { startKeyboard } from "./keyboard.js";
import { startAttention } from "./live/attention.js";
import { startSteadying } from "./live/steadying.js";
import { startPreferences } from "./preferences.js";
import { startPreviewing } from "./previewing.js";
import { startRedrawing } from "./redrawing.js";
import { startRefreshing } from "./refreshing.js";
import { startResending } from "./resending.js";
import { startSecondClicks } from "./second-clicks.js";
import { startSelection } from "./selection.js";
import { startToasts } from "./toasts.js";
import { startTriage } from "./triage.js";

startActions();
startAttention();
startCopying();
startDialogs();
startDrafts();
startKeyboard();
startPreferences();
startPreviewing();
startRedrawing();
startRefreshing();
startResending();
startSecondClicks();
startSelection();
startSteadying();
startToasts();
startTriage();
