#ifndef HL_INTERFACE_H
#define HL_INTERFACE_H

/* What a call returns. */
enum {
    HL_MOVED,          /* 0: all is well */
    HL_FAULTY_READING, /* a reading is missing or wild, and the model can stand in no longer */
    HL_FAULTY_TARGET,  /* a target is outside the range that may be set */
    HL_FAULTY_ACTION,  /* an applied action is far out of bounds */
    HL_NO_PLAN,        /* the arithmetic broke down; the next step starts afresh */
    HL_STUCK_READING   /* a reading stands still where the moves should have changed it */
};

/* All that a loop remembers. Declare one, and leave its members alone. */
typedef struct hl_state hl_state;

#endif
