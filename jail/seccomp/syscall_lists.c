#include "jail/seccomp/syscall_lists.h"

/* Left out on purpose, so that they give ENOSYS:
 *   io_uring_*                   its operations bypass seccomp
 *   add_key keyctl request_key   keyrings are shared with the host
 *   socketcall ipc               a filter cannot read their arguments; ARM's EABI has neither
 *   modify_ldt memfd_secret      rarely needed, and they expose much kernel code
 * compile.c narrows clone, unshare, setns, socket, socketpair, prlimit64 and ioctl by their
 * arguments. clone3 is for init: each command's own filter gives it ENOSYS. */
const char allowed_syscalls[] =
	/* File descriptors */
	"read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek _llseek "
	"close close_range dup dup2 dup3 fcntl fcntl64 flock ioctl pipe pipe2 splice tee vmsplice "
	"sendfile sendfile64 copy_file_range fadvise64 fadvise64_64 arm_fadvise64_64 readahead "
	"fallocate ftruncate ftruncate64 fsync fdatasync sync syncfs sync_file_range "
	"sync_file_range2 arm_sync_file_range cachestat memfd_create io_setup io_destroy "
	"io_submit io_cancel io_getevents io_pgetevents io_pgetevents_time64 "
	/* Files */
	"open openat openat2 creat access faccessat faccessat2 stat stat64 lstat lstat64 fstat "
	"fstat64 newfstatat fstatat64 statx statfs statfs64 fstatfs fstatfs64 getdents getdents64 "
	"getcwd chdir fchdir readlink readlinkat name_to_handle_at umask truncate truncate64 "
	"mkdir mkdirat mknod mknodat rmdir unlink unlinkat rename renameat renameat2 link linkat "
	"symlink symlinkat chmod fchmod fchmodat fchmodat2 chown chown32 lchown lchown32 fchown "
	"fchown32 fchownat utime utimes futimesat utimensat utimensat_time64 getxattr lgetxattr "
	"fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr fsetxattr removexattr "
	"lremovexattr fremovexattr inotify_init inotify_init1 inotify_add_watch inotify_rm_watch "
	/* Waiting */
	"poll ppoll ppoll_time64 select _newselect pselect6 pselect6_time64 epoll_create "
	"epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd eventfd2 futex "
	"futex_time64 futex_waitv futex_wait futex_wake futex_requeue pause restart_syscall "
	/* Memory */
	"brk mmap mmap2 munmap mremap mprotect madvise mincore msync mlock mlock2 mlockall "
	"munlock munlockall membarrier get_mempolicy set_mempolicy set_mempolicy_home_node mbind "
	"pkey_alloc pkey_free pkey_mprotect map_shadow_stack mseal "
	/* Processes. Debuggers reach only the jail's own, and not init. */
	"fork vfork clone unshare setns execve execveat exit exit_group wait4 waitid waitpid "
	"clone3 getpid "
	"getppid gettid getpgid getpgrp setpgid getsid setsid set_tid_address set_robust_list "
	"get_robust_list rseq arch_prctl prctl personality set_tls get_tls cacheflush "
	"riscv_flush_icache "
	"riscv_hwprobe pidfd_open pidfd_getfd pidfd_send_signal ptrace process_vm_readv "
	"process_vm_writev kcmp getrlimit ugetrlimit setrlimit prlimit64 getrusage "
	/* Scheduling */
	"getpriority setpriority ioprio_get ioprio_set getcpu sched_yield sched_getaffinity "
	"sched_setaffinity sched_getattr sched_setattr sched_getparam sched_setparam "
	"sched_getscheduler sched_setscheduler sched_get_priority_max sched_get_priority_min "
	"sched_rr_get_interval sched_rr_get_interval_time64 "
	/* Credentials, which without capabilities can only shrink */
	"getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid "
	"setregid setresuid setresgid setfsuid setfsgid setgroups getuid32 geteuid32 getgid32 "
	"getegid32 getresuid32 getresgid32 getgroups32 setuid32 setgid32 setreuid32 setregid32 "
	"setresuid32 setresgid32 setfsuid32 setfsgid32 setgroups32 capget capset seccomp "
	"landlock_create_ruleset landlock_add_rule landlock_restrict_self "
	/* Signals */
	"kill tkill tgkill rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend "
	"rt_sigtimedwait rt_sigtimedwait_time64 rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack "
	"sigreturn signalfd signalfd4 "
	/* Time */
	"time times gettimeofday clock_gettime clock_gettime64 clock_getres clock_getres_time64 "
	"nanosleep clock_nanosleep clock_nanosleep_time64 alarm getitimer setitimer timer_create "
	"timer_delete timer_getoverrun timer_gettime timer_gettime64 timer_settime "
	"timer_settime64 timerfd_create timerfd_gettime timerfd_gettime64 timerfd_settime "
	"timerfd_settime64 "
	/* Sockets */
	"socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername "
	"getsockopt setsockopt send sendto sendmsg sendmmsg recv recvfrom recvmsg recvmmsg "
	"recvmmsg_time64 "
	/* IPC, in the jail's own namespace */
	"shmget shmat shmdt shmctl semget semop semtimedop semtimedop_time64 semctl msgget msgsnd "
	"msgrcv msgctl mq_open mq_unlink mq_timedsend mq_timedsend_time64 mq_timedreceive "
	"mq_timedreceive_time64 mq_notify mq_getsetattr "
	/* The system */
	"uname sysinfo getrandom";

const char refused_syscalls[] =
	"mount umount2 pivot_root chroot fsopen fsconfig fsmount fspick move_mount "
	"open_tree mount_setattr open_by_handle_at fanotify_init bpf perf_event_open userfaultfd "
	"syslog sethostname setdomainname settimeofday clock_settime clock_adjtime adjtimex "
	"reboot kexec_load kexec_file_load init_module finit_module delete_module swapon swapoff "
	"acct quotactl iopl ioperm vhangup clock_settime64 clock_adjtime64";

const char namespace_syscalls[] =
	"mount umount2 pivot_root chroot fsopen fsconfig fsmount fspick move_mount "
	"open_tree mount_setattr sethostname setdomainname";

const char faked_syscalls[] =
	"chown chown32 lchown lchown32 fchown fchown32 fchownat setuid setgid setreuid setregid "
	"setresuid setresgid setgroups setuid32 setgid32 setreuid32 setregid32 setresuid32 "
	"setresgid32 setgroups32 capset";

const char broker_syscalls[] =
	"process_vm_readv pidfd_open pidfd_getfd read "
	"pread64 write close fcntl dup dup3 lseek getdents64 openat openat2 statx newfstatat "
	"fstat fstatfs readlinkat faccessat faccessat2 umask fchdir mkdirat mknodat unlinkat "
	"renameat renameat2 linkat symlinkat bind ftruncate fchmod fchmodat fchownat utimensat "
	"setxattr removexattr fgetxattr fsetxattr flistxattr brk mmap munmap mremap mprotect "
	"madvise futex set_robust_list rseq rt_sigaction rt_sigprocmask rt_sigreturn getpid "
	"capget capset gettid tgkill getrandom clock_gettime rt_sigtimedwait exit exit_group "
	/* musl prefers the older syscalls, where there are any. */
	"open stat lstat readlink access mkdir unlink rmdir chmod tkill "
	/* 32-bit machines */
	"fcntl64 _llseek fstat64 fstatat64 fstatfs64 ftruncate64 utimensat_time64 mmap2 "
	"futex_time64 clock_gettime64 rt_sigtimedwait_time64 sigreturn";
