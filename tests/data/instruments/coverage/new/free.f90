module sums
contains
  pure real function total(x)
    real, intent(in) :: x(:)
    integer :: i
    total = 0 ! all
    do i = 1, size(x) ! all
      if (x(i) < 0) then ! all
        total = -1 ! none
      else if (x(i) > 0) then ! all
        total = total + x(i) ! all
      else if (x(i) == 0) then ! none
        exit ! none
      end if
    end do
    if (total > 9) & ! all
      total = 9 ! none
  end function
end module

program main
  use sums
  call fixed(nint(total([1.0, 2.0]))) ! all
  stop 1 ! none
end program
