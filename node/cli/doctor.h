/* mesh doctor: what keeps this PC from lending or borrowing, and what to do about it. */
#pragma once

int command_doctor(int argc, char **argv);
