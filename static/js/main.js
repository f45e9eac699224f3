// Every page works without scripts. These add the viewer's zone, refreshing, actions in place and
// the keyboard.

import { startActions } from "./actions.js";
import { startCopying } from "./copying.js";
import { startDialogs } from "./dialogs.js";
import { startKeyboard } from "./keyboard.js";
import { startPreferences } from "./preferences.js";
import { startPreviewing } from "./previewing.js";
import { startRefreshing } from "./refreshing.js";
import { startResending } from "./resending.js";
import { startSecondClicks } from "./second-clicks.js";
import { startSelection } from "./selection.js";
import { startToasts } from "./toasts.js";
import { startTriage } from "./triage.js";

startActions();
startCopying();
startDialogs();
startKeyboard();
startPreferences();
startPreviewing();
startRefreshing();
startResending();
startSecondClicks();
startSelection();
startToasts();
startTriage();
