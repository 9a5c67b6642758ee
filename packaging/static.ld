/* Nothing unwinds the stack: there are no exceptions, and no thread is cancelled or calls
 * pthread_exit. The libraries' tables for that take 110 kB. */
SECTIONS { /DISCARD/ : { *(.eh_frame) *(.gcc_except_table*) } } INSERT AFTER .text;
