// Every page works without scripts. These add the viewer's zone, refreshing, actions in place and
// the keyboard.

import { startActions } from "./actions.js";
import { startCopying } from "./copying.js";
import { startKeyboard } from "./keyboard.js";
import { startPreferences } from "./preferences.js";
import { startRefreshing } from "./refreshing.js";
import { startSelection } from "./selection.js";
import { startToasts } from "./toasts.js";

startActions();
startCopying();
startKeyboard();
startPreferences();
startRefreshing();
startSelection();
startToasts();
