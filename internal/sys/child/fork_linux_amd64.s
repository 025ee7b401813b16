#include "textflag.h"

#define SYS_clone 56

// func vfork(flags uintptr, storePID *int32) int
TEXT ·vfork(SB), NOSPLIT|NOFRAME, $0-24
	MOVQ flags+0(FP), DI
	XORL SI, SI // no new stack
	MOVQ storePID+8(FP), DX
	MOVL $SYS_clone, AX

	// The child's next call overwrites the return address, so it waits in a register.
	POPQ R9
	SYSCALL
	PUSHQ R9

	MOVQ AX, ret+16(FP)
	RET
