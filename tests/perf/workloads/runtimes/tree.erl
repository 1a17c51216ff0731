% SPDX-License-Identifier: GPL-2.0
-module(tree).
-export([main/0]).

leaf(X) ->
    Y = (X * 31 + (X bsr 3)) band 65535,
    Z = (Y * 31 + (Y bsr 3)) band 65535,
    (Z * 31 + (Z bsr 3)) rem 65521.

left_inner(X) -> leaf(X) + 1.
left_outer(X) -> left_inner(X) + 2.
right_outer(X) -> leaf(X) + 3.

trunk(X, 0) -> X;
trunk(X, N) -> trunk(right_outer(left_outer(X)), N - 1).

sorts() -> length(lists:sort([integer_to_binary(I * 7919 rem 10007) || I <- lists:seq(1, 5000)])).

main() ->
    trunk(sorts(), 300000),
    case statistics(runtime) of
        {Milliseconds, _} when Milliseconds < 2000 -> main();
        _ -> halt()
    end.
