#include "textflag.h"

#define SYS_clone 220

// func vfork(flags uintptr, storePID *int32) int
TEXT ·vfork(SB), NOSPLIT|NOFRAME, $0-24
	MOVD flags+0(FP), R0
	MOVD ZR, R1 // no new stack
	MOVD storePID+8(FP), R2
	MOVD $SYS_clone, R8
	SVC
	MOVD R0, ret+16(FP)
	RET
