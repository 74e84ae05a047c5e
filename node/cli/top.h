/* mesh top. */
#pragma once

int command_top(int argc, char **argv);
