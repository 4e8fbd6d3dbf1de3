/* What a C function returns. holler/_status.pyx turns each failure into an exception. */
#ifndef HL_STATUS_H
#define HL_STATUS_H

typedef int hl_status;

enum {
    HL_OK = 0,
    HL_RAISED = -1,    /* a Python callback raised, and its exception is pending */
    HL_NO_MEMORY = 1,  /* an allocation failed, and nothing was changed */
    HL_TOO_LARGE = 2,  /* a stated limit of size would be passed */
    HL_NOT_FINITE = 3, /* a number is NaN or infinite */
    HL_BAD_ACTION = 4, /* an action is not in the action space */
    HL_BAD_STATE = 5,  /* a state or an observation is not one of the task's */
    HL_DAMAGED = 6,    /* saved arrays contradict each other */
};

/* Returns from the calling function if `call` fails. */
#define HL_TRY(call)                                                                               \
    do {                                                                                           \
        const hl_status status_ = (call);                                                          \
        if (status_ != HL_OK) return status_;                                                      \
    } while (0)

#endif
