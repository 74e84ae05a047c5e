/* mesh top. */
#pragma once

int top_main(int argc, char **argv);
