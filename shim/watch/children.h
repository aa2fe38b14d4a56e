/* A launcher may signal a rank alone, and not the workers that it waits for. The rank then has them log their
 * stacks too. Watchdog thread. */
#ifndef HT_CHILDREN_H
#define HT_CHILDREN_H

/* In the rank: asks, and then waits a bounded time for the answers. */
void ht_children_ask(void);
void ht_children_await(void);

/* In a child: answers, if it has been asked. */
void ht_children_answer(void);

#endif
