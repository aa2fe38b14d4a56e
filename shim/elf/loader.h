/* Keeps the shim from waiting for the loader's locks. A thread holds the main one while a library's
 * constructor runs, and that may be waiting for the very thread that makes a watched call; it holds that of
 * the list of objects in a callback of dl_iterate_phdr. Slow path; errno may change. */
#ifndef HT_LOADER_H
#define HT_LOADER_H

#include <link.h>
#include <stdbool.h>

/* How long to wait for one holder, over all attempts. */
enum ht_patience { HT_NO_PATIENCE, HT_BRIEF_MS = 200, HT_LONG_MS = 5000 };

/* Finds the locks, which takes one of them; so call this before there is a second thread. */
void ht_loader_prepare(void);

/* Takes the main lock. Until ht_loader_leave, dlsym and a dlopen of what is loaded already do not wait. */
bool ht_loader_enter(enum ht_patience patience);
void ht_loader_leave(void);

/* Takes it however long that is, for a caller that is about to wait for it anyway. */
void ht_loader_wait(void);

/* Says whether this thread has the main lock, as it does in a constructor or destructor. */
bool ht_loader_is_mine(void);

/* Takes the main lock, and keeps that of the list free, as loading a library needs: a thread that held it and
 * then asked for the main one would deadlock with the load. */
bool ht_loader_begin_adding(enum ht_patience patience);
void ht_loader_end_adding(void);

/* Any context, with the list's lock just taken. Says whether to let go of it: another thread is between those
 * two, has not been for long, and would then be free to go on. */
bool ht_loader_needs_list(void);

/* Does what dl_iterate_phdr does, but waits only while both locks are taken. */
typedef int ht_visit_object(struct dl_phdr_info *object, size_t size, void *context);
void ht_loader_each(ht_visit_object *visit, void *context);

/* In a forked child. */
void ht_loader_forget(void);

#endif
