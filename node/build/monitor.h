/* Runs the command of `mesh build`, shows its progress and prints the summary. */
#pragma once

/* Returns the command's exit status, or dies of its signal. */
int monitor_run(const char *path, char **argv);
