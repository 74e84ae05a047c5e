/* mesh tray: the icon and its menu. */
#pragma once

/* argv[0] is "tray". Returns the exit status. */
int tray_main(int argc, char **argv);
