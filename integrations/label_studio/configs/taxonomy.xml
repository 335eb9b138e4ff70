<View>
  <HyperText name="page" value="$html"/>
  <Taxonomy name="subject" toName="page" leafsOnly="true">
    <Choice value="Science">
      <Choice value="Biology"/>
      <Choice value="Physics"/>
    </Choice>
    <Choice value="Arts">
      <Choice value="Music"/>
      <Choice value="Film"/>
    </Choice>
  </Taxonomy>
</View>
