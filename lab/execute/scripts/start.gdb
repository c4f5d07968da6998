handle SIGSTOP nostop noprint nopass
tbreak main
continue
