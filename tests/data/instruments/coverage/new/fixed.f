      SUBROUTINE FIXED(N)
C     A comment
      K = 0 ! all
      DO 10 I = 1, N ! all
         K = K + ! all
     &       I ! all
   10 CONTINUE
      IF (K .EQ. 6) GO TO 20 ! all
      K = 1 ! none
   20 STOP ! all
      END
