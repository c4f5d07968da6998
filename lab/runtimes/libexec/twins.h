/* Whether the host tool at `tool` exists, and would do with the arguments `arg` what its twin would. */
int can_stand_in(const char *tool, char **arg);
