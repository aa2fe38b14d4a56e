/* What maintainers always ask for: the command, the node, the libraries and their settings. */
#ifndef HT_LOG_FACTS_H
#define HT_LOG_FACTS_H

/* Writer thread. Logs them, if they differ from those that this process last logged. */
void ht_facts_log(void);

#endif
