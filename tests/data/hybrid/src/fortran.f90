program fortran
  print *, sqrt(2.0)
end program
