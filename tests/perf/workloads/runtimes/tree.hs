-- SPDX-License-Identifier: GPL-2.0
-- Exporting the functions gives them symbols.
module Main (main, leaf, left_inner, left_outer, right_outer, trunk) where

import Control.Monad (when)
import Data.Bits
import Data.List (sort)
import System.CPUTime (getCPUTime)

leaf, left_inner, left_outer, right_outer :: Int -> Int
leaf = step . step . step . step
  where step x = (x * 31 + shiftR x 3) `rem` 65521
left_inner x = leaf x + 1
left_outer x = left_inner x + 2
right_outer x = leaf x + 3
{-# NOINLINE leaf #-}
{-# NOINLINE left_inner #-}
{-# NOINLINE left_outer #-}
{-# NOINLINE right_outer #-}

trunk :: Int -> Int -> Int
trunk 0 x = x
trunk n x = trunk (n - 1) $! right_outer (left_outer x)
{-# NOINLINE trunk #-}

main :: IO ()
main = go 1
  where
    go x = do
      now <- getCPUTime
      when (now < 2 * 10 ^ 12) $
        go $! trunk 200000 x + length (sort [show (i * x `rem` 10007) | i <- [1 .. 5000]])
