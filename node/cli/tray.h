/* mesh tray: the icon and its menu. */
#pragma once

/* argv[0] is "tray". Returns the exit status. */
int command_tray(int argc, char **argv);
